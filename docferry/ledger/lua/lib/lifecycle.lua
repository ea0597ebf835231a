-- What starts, moves and stops a job from outside its steps.
-- Uses: Accounts, Batches, Conversions, Flow, Jobs, Limits, Queue, Records, Splits

-- Takes in what files/paid.py has found, unless the ledger knows as much. Returns whether it was news.
function Lifecycle.adopt(job, proof)
  local conversion = Conversions.open(job)
  local news = Conversions.is_news(conversion, proof)
  if news then Conversions.adopt(conversion, proof, job) end
  conversion.output = not job.temporary_out and proof.output or conversion.output
  if proof.output and proof.remote_id == conversion.remote_id then conversion.delivered = true end
  if news then Flow.advance_all(conversion) end
  Conversions.count_jobs(conversion, 0)
  return news
end

-- Starts a new job, or a finished one again, as its admission has decided.
function Lifecycle.begin(job, decision, proof)
  local conversion = Conversions.of(job)
  local same_result = conversion and conversion.state == 'succeeded' and conversion.remote_id == job.remote_id
  -- A result that failed its checks would fail them again, so paying for this job means paying for a new one.
  if same_result and job.pay_again and Jobs.was_rejected(job) then Conversions.renew(conversion) end
  for _, part in ipairs(job.split_parts or {}) do
    local own = job.pay_again and Jobs.was_rejected(part) and Conversions.get(job.account, part.conversion)
    if own and own.state == 'succeeded' and own.remote_id == part.remote_id then Conversions.renew(own) end
    part.pays = nil
  end

  job.asked, job.deadline = now, job.start_timeout and now + job.start_timeout
  job.error, job.ended, job.cancel, job.pays, job.output, job.already_there = nil, nil, nil, nil, nil, nil
  job.retries, job.failed_earlier, job.redo, job.price = nil, nil, decision.redo, decision.price
  Jobs.set_warnings(job, nil)
  call('HSET', 'places', job.place, job.id)
  if decision.verdict == 'convert' then Limits.hold(job) end
  if job.status then Records.keep('job:' .. job.id) end
  Batches.job_began(job)
  if proof then Lifecycle.adopt(job, proof) end
  Flow.start(job)
end

function Lifecycle.succeed(job, output, already_there, warnings)
  job.output, job.already_there = output, already_there and not job.pays or nil
  Jobs.set_warnings(job, warnings)
  if not job.temporary_out then Conversions.of(job).output = output end
  if not job.already_there then call('HINCRBY', 'metrics', 'pages_delivered', job.pages) end
  Flow.finish(job, 'succeeded')
end

-- Changes the fields that choose a job's lane or keep it out of it, and queues the job accordingly.
function Lifecycle.move(job, change)
  if job.turn == 'in_parts' then
    change()
    return Lifecycle.pass_on(job)
  end
  -- One whose launch is in doubt is in the window too, while it waits for a token.
  local queued, staged = job.status == 'queued', Jobs.is_staged(job) or call('ZSCORE', under(job.account, 'window'), job.id)
  if staged then Flow.withdraw(job) else Queue.remove(job) end
  change()
  if queued then Queue.add(job) elseif staged then Flow.advance(job) end
end

-- Brings the jobs of its parts up to date with it.
function Lifecycle.pass_on(job)
  for _, part_job in ipairs(Splits.open_jobs(job)) do
    if not Jobs.is_finished(part_job) then Lifecycle.move(part_job, function() Splits.pass_on(job, part_job) end) end
  end
end

-- `paused` is false for a job that goes on although its batch is paused.
function Lifecycle.set_paused(job, paused)
  if job.paused == paused or Jobs.is_finished(job) then return end
  if paused then Jobs.note(job, 'paused') end
  Lifecycle.move(job, function() job.paused = paused end)
end

-- A job passes to the command that asks for it, unless a worker is already serving it. No owner means any worker.
function Lifecycle.hand_to(job, owner)
  if Jobs.is_finished(job) or owner == job.owner or (owner and Jobs.has_worker(job)) then return end
  Lifecycle.move(job, function() job.owner = owner end)
end

-- Stops a job that hasn't been launched. One whose launch is unanswered stops when that is cleared up.
-- A job that was cancelled while its delivery was stuck stops too, once its result can be had without it.
function Lifecycle.stop(job)
  if job.turn == 'in_parts' then return end
  if job.status == 'queued' then
    if Jobs.stop_due(job) then Flow.finish(job, Jobs.stop_due(job)) end
  elseif Jobs.is_staged(job) then
    Flow.advance(job)
  elseif job.status == 'downloading' and job.cancel and job.cancel.code == 'abandoned' then
    local conversion = Conversions.of(job)
    if conversion.stores or conversion.delivered then Flow.finish(job, 'cancelled', job.cancel) end
  end
end

-- For any other launched job, a cancel only keeps it from being launched again.
function Lifecycle.cancel(job, error)
  local at_once = Jobs.is_certain(job) or job.status == 'downloading'
  -- Any other cancel waits for reconciling, so by then nothing can have been paid unnoticed.
  local unchecked = at_once and not Accounts.is_reconciled(Accounts.get(job.account))
  job.cancel = job.cancel or {code = error.code, facts = error.facts, cost = unchecked and 'unchecked' or 'nothing'}
  if job.turn == 'in_parts' then
    for _, part_job in ipairs(Splits.open_jobs(job)) do
      if not Jobs.is_finished(part_job) then Lifecycle.cancel(part_job, error) end
    end
    return
  end
  if job.status == 'downloading' and job.trouble then job.cancel = problem('abandoned', {kept = true}) end
  if at_once then Lifecycle.stop(job) else call('ZADD', under(job.account, 'deadlines'), 0, job.id) end
end

-- Stops the job that an admission's decision says must make way.
function Lifecycle.displace(decision, job)
  if not decision.displaced then return end
  Lifecycle.cancel(decision.displaced, decision.error or problem('superseded', {job = job.id}))
end
