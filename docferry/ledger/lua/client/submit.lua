#!lua
-- Records jobs, and nothing else. It alone lacks the flag allow-oom, so a full Redis refuses it.
--
-- In:  account; entries, each a refusal or {job, found, output, output_place, proof, conflict, warnings,
--      lowers_priority}, where `found` is what the submitter saw at the destination (free, there, gone or conflict),
--      `output` where a whole result lies, and `proof` shows a payment; for a batch, batch = {id, offset, webhook,
--      tenant_id, sealed, request}, where `request` is a digest of what a batch with an idempotency key holds.
-- Out: for each entry, {error} or {id, repeated, stored_source}, with `job` and `outlook` too outside a batch.
--      Nothing if the same part of a batch was recorded before, or if the batch is another request's.
-- Uses: Accounts, Admission, Batches, Brokers, Canvas, Epoch, Flow, Forecast, Indexes, Jobs, Lifecycle, Limits,
-- Uses: Outbox, Records, Slots, Tenants

local account = Accounts.open(args.account)
Epoch.current()

local function earlier_in_call(job)
  local holder = args.batch and call('HGET', 'places', job.place)
  return holder and call('SISMEMBER', Batches.key(args.batch.id, 'seen'), holder) == 1 and holder or nil
end

local function finish_as_already_there(job, entry)
  job.already_there, job.output, job.remote_id = true, entry.output, entry.proof.remote_id
  job.asked, job.cancel, job.pays = now, nil, nil
  Jobs.set_warnings(job, entry.warnings)
  Flow.finish(job, 'succeeded')
end

local function take_source(job, again)
  if job.stored then return end
  job.source, job.stored, job.name, job.device = again.source, again.stored, again.name, again.device
end

-- The same destination may be reached from a folder further up or down, and the first one may have gone.
local function take_folder(job, again)
  if job.temporary_out or again.temporary_out or job.out == again.out then return end
  Lifecycle.move(job, function() job.out, job.out_id, job.target = again.out, again.out_id, again.target end)
end

local function apply_limits(job, again, decision)
  if decision.budget then
    Limits.release(job)
    job.budget = decision.budget
  end
  Limits.hold(job)
  job.pay_again = job.pay_again or again.pay_again
  if job.cancel and Admission.is_mendable(job.cancel) then
    job.cancel = nil
    call('ZREM', under(job.account, 'deadlines'), job.id)
  end
  -- The same timeout again is the same request, and must not put the deadline off.
  if again.start_timeout and again.start_timeout ~= job.start_timeout then
    job.start_timeout, job.deadline = again.start_timeout, now + again.start_timeout
  end
  if job.deadline and not job.cancel then call('ZADD', under(job.account, 'deadlines'), job.deadline, job.id) end
  if again.parameters.email and Jobs.is_unlaunched(job) then job.parameters = again.parameters end
end

local function rejoin(job, entry, decision)
  local again = entry.job
  job.marker, job.overwrite, job.split = again.marker, job.overwrite or again.overwrite, job.split or again.split
  if not job.pays or job.split_parts then job.reporter = again.reporter or job.reporter end
  take_source(job, again)
  if decision.verdict == 'convert' then apply_limits(job, again, decision) end
  Lifecycle.hand_to(job, again.owner)
  if again.priority < job.priority or (entry.lowers_priority and again.priority > job.priority) then
    Lifecycle.move(job, function() job.priority, job.rank = again.priority, nil end)
  end
  Lifecycle.pass_on(job)
  -- Another ledger may have delivered the task that the job waits for.
  if job.status == 'running' and entry.proof then Lifecycle.adopt(job, entry.proof) end
end

local function restart(job, again)
  for field in ('marker overwrite owner reporter pay_again budget start_timeout priority parameters split'):gmatch('%S+') do
    job[field] = again[field]
  end
  if job.error and job.error.field == 'source' then Outbox.delete_source(job) end
  take_source(job, again)
end

local function subscribe(job, again)
  local new_webhooks = {}
  for _, url in ipairs(again.webhooks or {}) do
    if not set_of(job.webhooks)[url] then table.insert(new_webhooks, url) end
    job.webhooks = with(job.webhooks, url)
  end
  for _, callback in ipairs(again.callbacks or {}) do job.callbacks = with(job.callbacks, callback) end
  return new_webhooks
end

-- Does what was decided. Returns whether that started the job, or ended it anew.
local function carry_out(job, entry, decision)
  local asked, verdict = entry.job, decision.verdict
  local new_webhooks = job and subscribe(job, asked)
  -- Work that is under way stays in the trace that it began in.
  if job and (Jobs.is_finished(job) or not job.trace) then job.trace = asked.trace end
  if job then
    Jobs.add_metadata(job, asked)
    take_folder(job, asked)
  end
  if job and not Jobs.is_finished(job) then
    rejoin(job, entry, decision)
    return false
  end
  -- The ledger may have forgotten the payment, and must know it when the file is sent to another folder.
  if entry.found == 'there' then Lifecycle.adopt(asked, entry.proof) end
  if verdict == 'ended' or (verdict == 'already_there' and job and not job.error) then
    job.output = decision.output
    Outbox.announce_job(job, new_webhooks, asked.callbacks)
    Records.retire('job:' .. job.id)
    return false
  end
  if not job then
    asked.seq, asked.created = call('INCR', 'sequence'), now
    job = Records.put('job:' .. asked.id, asked)
    Indexes.add_job(job)
    if job.tenant_id then Tenants.open(job.tenant_id, job.tenant) end
    if job.temporary_out then call('HINCRBY', 'temporary', job.temporary_out, 1) end
  elseif verdict == 'already_there' then
    Batches.job_began(job)
  else
    restart(job, asked)
  end
  if verdict == 'already_there' then
    finish_as_already_there(job, entry)
  else
    Lifecycle.begin(job, decision, entry.proof)
  end
  return true
end

local function submit(entry)
  if entry.error then return {error = entry.error} end
  entry.job.account = account.id
  local job, fresh, credentials, task = Jobs.get(entry.job.id), true, entry.job.credentials, entry.job.canvas
  entry.job.credentials, entry.job.canvas = nil, nil
  if task and Canvas.get(task.id).revoked then return {error = problem('revoked')} end
  if not job or job.submission ~= entry.job.submission then
    local awaited = job and not Jobs.is_finished(job) and not job.cancel
    local decision = Admission.decide(entry, earlier_in_call)
    Lifecycle.displace(decision, entry.job)
    if decision.error then return {error = decision.error} end
    fresh = carry_out(job, entry, decision)
    job = Jobs.get(entry.job.id)
    Canvas.join(job, task, awaited, fresh)
    if task and Jobs.is_finished(job) then Outbox.announce_job(job, nil, {task.callback}) end
    Brokers.hold_for_job(job, task and {task.callback} or entry.job.callbacks)
    Brokers.learn(credentials)
  end
  local stored_source = job.stored and job.source or nil
  return {id = job.id, repeated = not fresh, stored_source = stored_source, job = not args.batch and job or nil}
end

local function open_batch(plan)
  local batch = Batches.get(plan.id)
  if batch then return batch end
  batch = {id = plan.id, account = account.id, created = now, webhook = plan.webhook, refused = 0}
  batch.seq, batch.request, batch.tenant_id = call('INCR', 'sequence'), plan.request, plan.tenant_id
  Indexes.add_record(batch.tenant_id, 'batch:' .. batch.id)
  call('ZADD', 'batches', batch.seq, batch.id)
  return Records.put('batch:' .. batch.id, batch)
end

local batch = args.batch and open_batch(args.batch)
if batch and batch.request ~= args.batch.request then return {} end
local offset = batch and args.batch.offset
if offset and (batch.total or 0) > offset then return {} end

local outcomes = {}
for index, entry in ipairs(args.entries) do
  local outcome = submit(entry)
  outcomes[index] = outcome
  if batch and entry.job then batch.trace = entry.job.trace end
  if batch and outcome.error then
    local refused = entry.job or entry
    batch.refused = batch.refused + 1
    Batches.add(batch, cjson.encode({
      source = refused.stored and refused.name or refused.source,
      parameters = refused.parameters, pages = refused.pages, error = outcome.error,
    }))
  elseif batch then
    batch.has_new_jobs = batch.has_new_jobs or not outcome.repeated
    local job = Jobs.get(outcome.id)
    -- A batch's pause holds its own jobs by itself, but not those that it repeats.
    if job.batch ~= batch.id and Batches.is_paused(batch) then Lifecycle.set_paused(job, true) end
    if batch.cancelled and not Jobs.is_finished(job) then Lifecycle.cancel(job, problem('cancelled')) end
    Batches.add(batch, ((outcome.repeated or job.batch == batch.id) and '=' or '') .. job.id, job)
  end
end
if batch then
  batch.passed_over = args.batch.passed_over
  -- Until it is sealed, the sweep looks after a batch whose submitter may have died.
  if args.batch.sealed or batch.sealed then Batches.seal(batch) else call('ZADD', 'idle_batches', now, batch.id) end
end
Slots.fill(account)
for _, outcome in ipairs(outcomes) do outcome.outlook = Forecast.outlook(outcome.job, true) end
return outcomes
