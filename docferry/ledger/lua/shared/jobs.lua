-- A job's status, and the one way in which every job ends.

local FINISHED = set_of({'succeeded', 'failed', 'cancelled'})
local REJECTED = set_of({'result_unusable', 'result_unsafe'})
local TIMELINE_LENGTH = 40

function Jobs.get(id)
  return Records.get('job:' .. id)
end

function Jobs.add(job)
  if job.temporary_out then call('HINCRBY', 'temporary', job.temporary_out, 1) end
  return Records.put('job:' .. job.id, job)
end

function Jobs.owner(job)
  return job.owner or ANYONE
end

function Jobs.has_worker(job)
  return Accounts.served_with(Accounts.get(job.account), 'owner', Jobs.owner(job))
end

-- Content that was paid for is bought again only by a job that was told to, after that payment.
function Jobs.may_pay(job)
  local paid_at = Conversions.paid_at(job)
  return job.may_pay and (not paid_at or (job.pay_again and paid_at < job.asked)) or false
end

-- Whether the job has left the queue, and certainly has not been launched.
function Jobs.is_unpaid(job)
  return (job.status == 'staging' or job.status == 'ready') and not Conversions.in_doubt_for(job)
end

-- Changes the fields that choose a job's lane or keep it out of it, and lines the job up accordingly.
function Jobs.move(job, change)
  local queued = job.status == 'queued'
  local staged = Jobs.is_unpaid(job)
  if staged then Flow.withdraw(job) else Queue.remove(job) end
  change()
  if queued then Queue.add(job) elseif staged then Flow.steer(job) end
end

-- A job passes to the command that asks for it, unless a worker is already serving it. No owner means any worker.
function Jobs.hand_to(job, owner)
  if FINISHED[job.status] or owner == job.owner or (owner and Jobs.has_worker(job)) then return end
  Jobs.move(job, function() job.owner = owner end)
end

function Jobs.note(job, event)
  job.timeline = job.timeline or {}
  if #job.timeline >= TIMELINE_LENGTH then table.remove(job.timeline, 1) end
  table.insert(job.timeline, {now, event})
end

function Jobs.set_status(job, status)
  if job.status == status then return end
  if job.status then
    call('ZREM', under(job.account, 'jobs:' .. job.status), job.id)
    Jobs.note(job, status)
  end
  call('ZADD', under(job.account, 'jobs:' .. status), job.seq, job.id)
  job.status = status
end

function Jobs.set_trouble(job, error)
  if not job.trouble or job.trouble.code ~= error.code then
    Jobs.note(job, error.code)
    job.troubles_alike = 0
  end
  job.trouble, job.troubles_alike = error, job.troubles_alike + 1
  call('ZADD', under(job.account, 'troubled'), 'NX', now, job.id)
end

function Jobs.clear_trouble(job)
  if job.trouble then call('ZREM', under(job.account, 'troubled'), job.id) end
  job.trouble, job.troubles, job.troubles_alike, job.crashes, job.lapses = nil, nil, nil, nil, nil
end

function Jobs.expired(job)
  local conversion = Conversions.of(job)
  local output = not job.temporary_out and conversion.output or nil
  return {code = 'result_expired', retryable = false, facts = {paid_at = conversion.paid_at, output = output}}
end

-- The status and error that the job ends with unless it has been launched, if it must stop.
function Jobs.stop_due(job)
  if job.pays and (job.cancel or (job.deadline or math.huge) <= now) then
    return 'failed', Jobs.expired(job)
  end
  if job.cancel then return 'cancelled', job.cancel end
  if job.deadline and job.deadline <= now then
    return 'failed', problem('start_timeout', 'The job was not launched in time. Nothing was paid.', true)
  end
end

function Jobs.finish(job, status, error)
  Flow.withdraw(job)
  Conversions.leave(job)
  Jobs.clear_trouble(job)
  Jobs.set_status(job, status)
  job.error, job.ended, job.step, job.paused, job.store = error, now, nil, nil, nil
  call('ZREM', under(job.account, 'deadlines'), job.id)
  if call('HGET', 'places', job.place) == job.id then call('HDEL', 'places', job.place) end
  Budgets.settle(job)
  if status == 'succeeded' then
    job.overwrite = nil
    Errands.delete_source(job)
  end
  Errands.announce_job(job, job.webhooks, job.callbacks)
  Batches.job_ended(job)
  Records.retire('job:' .. job.id)
end

function Jobs.succeed(job, output, already_there, warnings)
  job.output, job.warnings, job.already_there = output, warnings, already_there and not job.pays or nil
  if not job.temporary_out then Conversions.of(job).output = output end
  if not job.already_there then count('pages_delivered', job.pages) end
  Jobs.finish(job, 'succeeded')
end

-- A result that failed its checks would fail them again, so paying for this job means paying for a new one.
function Jobs.give_up_rejected(job, pay_again)
  local conversion = Conversions.of(job)
  local same_result = conversion and conversion.state == 'succeeded' and conversion.remote_id == job.remote_id
  if pay_again and job.error and REJECTED[job.error.code] and same_result then Conversions.renew(conversion) end
end

-- Starts a new job, or a finished one again. `proof` is what a receipt says of an earlier payment.
function Jobs.begin(job, proof)
  job.asked = now
  job.error, job.ended, job.cancel, job.pays, job.output, job.already_there = nil, nil, nil, nil, nil, nil
  job.warnings, job.retries, job.expiries = nil, nil, nil
  job.deadline = job.start_timeout and now + job.start_timeout
  call('HSET', 'places', job.place, job.id)
  if job.may_pay then Budgets.hold(job) end
  if job.status then Records.keep('job:' .. job.id) end
  Batches.job_began(job)
  if proof then Conversions.adopt(job, proof) end
  local at_once = Conversions.can_be_asked_for(job) or not job.may_pay
  Conversions.ask_again(job)
  if at_once then Flow.steer(job) else Queue.add(job) end
end

-- Stops a job that hasn't been launched. One whose launch is unanswered stops when that is cleared up.
-- A cancelled job whose delivery is stuck stops too, once its result can be had without it.
function Jobs.stop(job)
  if job.status == 'queued' then
    Jobs.finish(job, Jobs.stop_due(job))
  elseif Jobs.is_unpaid(job) then
    Flow.steer(job)
  elseif job.status == 'downloading' and job.cancel and job.trouble then
    local conversion = Conversions.of(job)
    if not conversion.stores and not conversion.delivered then return end
    Jobs.finish(job, 'cancelled', problem('abandoned', 'The result could not be delivered, and the job was given ' ..
      'up. Submitting the file again, to any folder, costs nothing more.'))
  end
end

-- The ledger can't have lost anything of a job that was recorded in this epoch and never left the queue.
function Jobs.is_certain(job)
  local epoch = Accounts.unbroken_epoch()
  return (job.status == 'queued' and epoch and job.seq > epoch.first) or Accounts.trusted(Accounts.get(job.account))
end

function Jobs.cancel(job, code, reason)
  local at_once = Jobs.is_certain(job) or job.status == 'downloading'
  local cost = ' Nothing was paid.'
  if at_once and not Accounts.trusted(Accounts.get(job.account)) then
    cost = ' It launched nothing. No worker has checked yet whether an earlier submit of this file was paid for.'
  end
  job.cancel = job.cancel or problem(code, reason .. cost)
  if at_once then Jobs.stop(job) else call('ZADD', under(job.account, 'deadlines'), 0, job.id) end
end
