-- Takes a ledger of format 1 one part further to format 2. Any number of callers may do so at once, or stop half-way:
-- the cursor is in Redis, and every other script, of either format, refuses to run until the last part is done.
-- mend.lua runs next, and builds the indexes that are new.
--
-- In:  migrating, which lets this script past the check of the format.
-- Out: whether there is more to do.
-- Uses: Batches, Brokers, Constants, Conversions, Jobs, Leases, Lifecycle, Outbox, Payments, Records, Stores

local OBSOLETE = set_of({'undelivered', 'lanes', 'lane', 'resting'})

local state = Records.get('migration')
if not state then
  if tonumber(call('GET', 'format') or Constants.FORMAT) == Constants.FORMAT then return false end
  call('SET', 'format', Constants.FORMAT)
end
-- A cursor means nothing to another run of Redis. Each change below is safe to repeat.
if not state or state.run_id ~= run_id then
  state = Records.put('migration', {run_id = run_id, cursor = '0'})
end

-- Format 1 wrote paths and commands into its messages, where no interface could put them into its own words.
local function migrate_error(error, job)
  if not error or not error.message or error.facts then return error end
  local earlier = error.message:match('^Not run again, since it failed earlier: (.*) To try again: docferry retry')
  if earlier then error.message, job.failed_earlier = earlier, true end
  if error.code == 'result_expired' then return problem(error.code, {job = job.id, pages = job.pages}) end
  if error.code == 'other_key' then return problem(error.code, {job = job.id}) end
  error.facts = {}
  for name, path in pairs({source_path = job.source, out_path = job.out and job.out .. '/'}) do
    local message, found = error.message:gsub(path:gsub('%p', '%%%0'), '${' .. name .. '}')
    if found > 0 and path:find('/') then error.message, error.facts[name] = message, path end
  end
  return error
end

local function migrate_errors(job)
  job.error, job.trouble = migrate_error(job.error, job), migrate_error(job.trouble, job)
  for _, warning in ipairs(job.warnings or {}) do migrate_error(warning, job) end
  return job
end

local function migrate_conversion(conversion)
  if not conversion or conversion.paid_generation then return end
  conversion.inconclusive = conversion.error and conversion.error.code == 'assumption_contradicted' or nil
  if Conversions.is_launched(conversion) then
    -- One without a key came from a receipt or a list, and its `ended` is only when the ledger heard of it.
    conversion.paid_at = conversion.launched or (conversion.key and conversion.ended) or 0
    conversion.paid_generation = conversion.generation
  elseif conversion.generation > 1 then
    conversion.paid_generation, conversion.paid_at = conversion.generation - 1, 0
  end
  if conversion.copy then
    -- A copy outlived its generation, so it vouches only for the first.
    conversion.delivered = conversion.generation == 1 and Conversions.is_launched(conversion) or nil
    conversion.output, conversion.copy = conversion.copy.location, nil
  end
end

local function was_retried(job)
  local ends = 0
  for _, event in ipairs(job.timeline or {}) do
    if Constants.FINISHED[event[2]] then ends = ends + 1 end
  end
  return ends > (Jobs.is_finished(job) and 1 or 0) or job.retries ~= nil
end

-- Oldest first, so a conversion's payments have consecutive numbers and it keeps the last.
local function record_payments(job, conversion)
  job = Jobs.get(conversion.payer or conversion.leader or '') or job
  local function record(generation, at, is_own, failed)
    local payer = is_own and job or {account = job.account, pages = job.pages}
    Payments.record(payer, conversion, at and at > 0 and at or job.created)
    local payment = Records.get('payment:' .. conversion.payment)
    payment.generation, payment.failed, payment.refund = generation, failed or nil, failed and payer.refund or nil
  end
  local failed, retried = conversion.state == 'failed', was_retried(job)
  -- Of an earlier generation, format 1 kept only what a retried job remembers.
  for generation = 1, conversion.generation - 1 do
    local refunded = job.refund ~= nil and not failed and generation == conversion.generation - 1
    record(generation, nil, retried, retried and (refunded or job.retries ~= nil))
  end
  -- Billed with no payer: a launch abandoned in doubt, a receipt's (no key), or a task that expired unlaunched.
  local abandoned = conversion.billed and conversion.key and (conversion.launched or conversion.state ~= 'gone')
  if conversion.payer or abandoned then
    record(conversion.generation, conversion.paid_at, (conversion.payer or job.id) == job.id, failed)
  end
  conversion.payer = nil
end

local function migrate_job(job)
  -- Format 1 ranked jobs by their arrival alone. Mending, which follows, queues them anew.
  job.rank = nil
  job.upload = job.source:find('/sources/' .. ('%x'):rep(32) .. '$') and true or nil
  job.restarts_when_submitted, job.receipt = nil, nil
  migrate_errors(job)
  Brokers.hold_for_job(job, job.callbacks)
  job.pay_again = job.may_pay and not Jobs.is_finished(job) and was_retried(job) or nil
  migrate_conversion(Conversions.of(job))
  if job.status == 'succeeded' and job.remote_id and not Conversions.paid_at(job) then
    -- A job that was already there, or was often repeated, may be all that the ledger has of a payment.
    Lifecycle.adopt_payment(job, {generation = 1, remote_id = job.remote_id, output = job.output})
  end
  local conversion = Conversions.of(job)
  if not conversion then return end
  conversion.uploads_only = job.upload == true and conversion.uploads_only ~= false
  if job.status == 'succeeded' and job.remote_id == conversion.remote_id then
    conversion.delivered = true
    Stores.stop_expecting(conversion)
  elseif job.status == 'downloading' then
    Stores.expect(conversion)
  end
  -- Where one request's result lay is not for another to be told.
  if job.temporary_out and conversion.output == job.output then conversion.output = nil end
  if not conversion.payment then record_payments(job, conversion) end
  if conversion.leader == job.id and Conversions.in_doubt(conversion) and not job.deadline then
    conversion.start_timeout = false
  end
end

-- Format 1 didn't say which account an outbox item belongs to. Its subject may be gone by now.
local function account_of(subject)
  return subject and subject.account or call('SMEMBERS', 'accounts')[1]
end

-- Format 1 had one queue for all receivers, and kept callbacks out of the delivery log.
local function migrate_delivery(item)
  if not Outbox.DELIVERIES[item.kind] or item.account then return end
  local subject = item.snapshot and cjson.decode(item.snapshot) or Jobs.get(item.subject)
  local due = call('ZSCORE', Outbox.queue(item.line), item.id)
  call('ZREM', Outbox.queue(item.line), item.id)
  item.account = account_of(subject)
  item.line = Outbox.line_of(item.kind, item.target)
  if item.kind == 'callback' then
    item.event, item.ending = 'job', subject and Jobs.is_finished(subject) and subject.status or 'ended'
    Brokers.hold(Brokers.of(item.target), 'errand:' .. item.id)
    if subject then subject.deliveries = with(subject.deliveries, item.id) end
  end
  if item.state == 'pending' then Outbox.schedule(item, tonumber(due) or now) end
end

-- A refund must name its payment, since a retry may have bought the next generation by the time it is sent.
local function migrate_item(item)
  migrate_delivery(item)
  item.account = item.account or item.line:match('^refund:(.*)') or account_of(Jobs.get(item.subject))
  if item.snapshot and item.event == 'job' then
    item.snapshot = cjson.encode(migrate_errors(cjson.decode(item.snapshot)))
  end
  local job = item.kind == 'refund' and not item.payment and Jobs.get(item.subject)
  if not job then return end
  migrate_job(job)
  local conversion = Conversions.of(job)
  if not (conversion and conversion.payment) then return end
  local last = Records.get('payment:' .. conversion.payment)
  local is_earlier = item.target ~= conversion.remote_id and last.generation == conversion.generation
  if is_earlier and last.generation == 1 then return end
  item.payment = conversion.payment - (is_earlier and 1 or 0)
  Payments.amend(item.payment, {failed = true, refund = 'available'})
end

-- Format 1 gave each batch a list of its own.
local function migrate_entries(name)
  local batch = Records.get(name:match('^(.*):entries$'))
  for _, entry in ipairs(batch and not batch.total and call('LRANGE', name, 0, -1) or {}) do
    Batches.append(batch, entry:sub(1, 1) == '{' and cjson.encode(migrate_errors(cjson.decode(entry))) or entry)
  end
  if batch and batch.sealed then Batches.close_part(batch) end
  call('UNLINK', name)
end

local found = redis.call('SCAN', state.cursor, 'MATCH', prefix .. '*', 'COUNT', 500)
for _, key in ipairs(found[2]) do
  local name = key:sub(#prefix + 1)
  if name:find('^job:') then
    migrate_job(Records.get(name))
  elseif name:find('^errand:') then
    migrate_item(Records.get(name))
  elseif name:find('^batch:.*:entries$') then
    migrate_entries(name)
  elseif name:find('^batch:.*:open$') or name:find('^batch:.*:missing$') then
    call('UNLINK', name)
  elseif name:find('^account:[^:]+:conversion:') then
    migrate_conversion(Records.get(name))
  elseif name:find('^account:[^:]+:gated:') then
    -- Held back for an output folder, which no longer holds anything back.
    for _, id in ipairs(call('SMEMBERS', name)) do Leases.schedule(Jobs.get(id), 'launch') end
    call('DEL', name)
  elseif OBSOLETE[name:match('^account:[^:]+:(%a+):') or ''] then
    call('DEL', name)
  end
end
state.cursor = found[1]
if state.cursor == '0' then
  for _, broker in ipairs(call('HKEYS', 'secrets')) do Brokers.drop_if_unused(broker) end
  Records.delete('migration')
end
return state.cursor ~= '0'
