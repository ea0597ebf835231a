-- Records jobs, and nothing else.
--
-- In:  account; entries, each a refusal or {job, found, conflict}, where `found` is what the submitter saw at the
--      destination (free, there, gone or conflict); for a batch, batch = {id, offset, webhook, sealed}.
-- Out: for each entry, {error} or {id, repeated, source}; `job` too, outside a batch.

if redis.call('INFO', 'cluster'):find('cluster_enabled:1') then error(redis.error_reply('ERR This is a Cluster.')) end

local account = Accounts.open(args.account)
Accounts.epoch()

local function finish_as_already_there(job, receipt)
  job.already_there, job.output, job.remote_id = true, job.out .. '/' .. job.target, receipt.remote_id
  job.asked, job.receipt, job.cancel, job.pays = now, nil, nil, nil
  Jobs.finish(job, 'succeeded')
end

local function record(job, entry)
  if entry.found == 'conflict' and not job.overwrite then return entry.conflict end
  job.account, job.seq, job.created = account.id, call('INCR', 'sequence'), now
  if entry.found == 'there' then
    return finish_as_already_there(Jobs.add(job), job.receipt)
  end
  job.may_pay = entry.found ~= 'gone' or nil
  local refusal = Jobs.refusal(job, job.may_pay)
  if refusal then return refusal end
  Jobs.begin(Jobs.add(job))
end

local function take_source(job, again)
  if job.stored then return end
  job.source, job.stored, job.name, job.device = again.source, again.stored, again.name, again.device
end

local function rejoin(job, again)
  job.marker, job.overwrite = again.marker, job.overwrite or again.overwrite
  take_source(job, again)
  Jobs.hand_to(job, again.owner)
  if again.priority < job.priority then
    Jobs.move(job, function() job.priority, job.rank = again.priority, nil end)
  end
end

local function restart(job, again, may_pay)
  local refusal = Jobs.refusal(again, may_pay)
  if refusal then return refusal end
  for _, field in ipairs({'marker', 'overwrite', 'owner', 'receipt', 'budget', 'start_timeout', 'priority'}) do
    job[field] = again[field]
  end
  job.may_pay = may_pay
  if job.error and job.error.field == 'source' then Errands.delete_source(job) end
  take_source(job, again)
  Jobs.begin(job)
end

local function subscribe(job, again)
  local new_webhooks = {}
  for _, url in ipairs(again.webhooks or {}) do
    if not contains(job.webhooks, url) then table.insert(new_webhooks, url) end
    job.webhooks = with(job.webhooks, url)
  end
  for _, callback in ipairs(again.callbacks or {}) do job.callbacks = with(job.callbacks, callback) end
  return new_webhooks
end

-- Returns an error, and whether the job was started anew.
local function submit_again(job, again, entry)
  if job.request ~= again.request then
    return problem('idempotency_conflict', 'That idempotency key belongs to job ' .. job.id ..
      ', which has another source, other parameters or another destination.', false, 'idempotency_key')
  end
  -- With a key of the caller's, the first job is the answer. Without one, the answer must be true of the destination.
  local undone = not job.key and job.status == 'succeeded' and entry.found ~= 'there'
  local mended = job.restarts_when_submitted
  if (undone or mended) and entry.found == 'conflict' and not again.overwrite then return entry.conflict end
  local new_webhooks = subscribe(job, again)
  if job.error and entry.found == 'there' and not job.key then
    Batches.job_began(job)
    return finish_as_already_there(job, again.receipt), true
  end
  if undone or mended then
    return restart(job, again, mended and entry.found ~= 'gone' or nil), true
  end
  if FINISHED[job.status] then
    Errands.announce_job(job, new_webhooks, again.callbacks)
    Records.retire('job:' .. job.id)
  else
    rejoin(job, again)
  end
end

local function submit(entry)
  if entry.error then return {error = entry.error} end
  local job, refusal, fresh = Jobs.get(entry.job.id), nil, true
  if not job then
    refusal, job = record(entry.job, entry), entry.job
  elseif job.submission ~= entry.job.submission then
    refusal, fresh = submit_again(job, entry.job, entry)
  end
  if refusal then return {error = refusal} end
  return {id = job.id, repeated = not fresh, source = job.stored and job.source, job = not args.batch and job or nil}
end

local function open_batch(plan)
  local batch = Batches.get(plan.id)
  if batch then return batch end
  batch = {id = plan.id, account = account.id, created = now, webhook = plan.webhook, refused = 0}
  batch.seq = call('INCR', 'sequence')
  call('ZADD', 'batches', batch.seq, batch.id)
  return Records.put('batch:' .. batch.id, batch)
end

local batch = args.batch and open_batch(args.batch)
local offset = batch and args.batch.offset
if offset and call('LLEN', part(batch.id, 'entries')) > offset then return {} end

local outcomes = {}
for index, entry in ipairs(args.entries) do
  local outcome = submit(entry)
  outcomes[index] = outcome
  if batch and outcome.error then
    local refusal = entry.job or entry
    batch.refused = batch.refused + 1
    call('RPUSH', part(batch.id, 'entries'), cjson.encode({
      source = refusal.stored and refusal.name or refusal.source, parameters = refusal.parameters, pages = refusal.pages,
      error = outcome.error,
    }))
  elseif batch then
    batch.has_new_jobs = batch.has_new_jobs or not outcome.repeated
    call('RPUSH', part(batch.id, 'entries'), (outcome.repeated and '=' or '') .. outcome.id)
    Batches.track(batch, Jobs.get(outcome.id))
  end
end
if batch then
  batch.sealed, batch.passed_over = args.batch.sealed, args.batch.passed_over
  -- Until it is sealed, the sweep looks after a batch whose submitter may have died.
  if batch.sealed then call('ZREM', 'idle_batches', batch.id) else call('ZADD', 'idle_batches', now, batch.id) end
  Batches.review(batch)
end
Slots.fill(account)
return outcomes
