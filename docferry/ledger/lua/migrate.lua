-- Takes a ledger of format 1 one part further to format 2. Any number of callers may do so at once, or stop half-way:
-- the cursor is in Redis, and every other script, of either format, refuses to run until the last part is done.
--
-- Out: whether there is more to do.

local state = Records.get('migration')
if not state then
  if tonumber(format or FORMAT) == FORMAT then return false end
  call('SET', 'format', FORMAT)
end
-- A cursor means nothing to another run of Redis. Each change below is safe to repeat.
if not state or state.run_id ~= Accounts.run_id() then
  state = Records.put('migration', {run_id = Accounts.run_id(), cursor = '0'})
end

local function migrate_conversion(conversion)
  if not conversion or conversion.paid_generation then return end
  if LAUNCHED[conversion.state] then
    -- One without a key came from a receipt or a list, and its `ended` is only when the ledger heard of it.
    conversion.paid_at = conversion.launched or (conversion.key and conversion.ended) or 0
    conversion.paid_generation = conversion.generation
  elseif conversion.generation > 1 then
    conversion.paid_generation, conversion.paid_at = conversion.generation - 1, 0
  end
  if conversion.copy then
    -- A copy outlived its generation, so it vouches only for the first.
    conversion.delivered = conversion.generation == 1 and LAUNCHED[conversion.state] or nil
    conversion.output, conversion.copy = conversion.copy.location, nil
  end
end

local function was_retried(job)
  local ends = 0
  for _, event in ipairs(job.timeline or {}) do
    if FINISHED[event[2]] then ends = ends + 1 end
  end
  return ends > (FINISHED[job.status] and 1 or 0) or job.retries ~= nil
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
  job.upload = job.source:find('/sources/' .. ('%x'):rep(32) .. '$') and true or nil
  job.restarts_when_submitted, job.receipt = nil, nil
  job.pay_again = job.may_pay and not FINISHED[job.status] and was_retried(job) or nil
  migrate_conversion(Conversions.of(job))
  if job.status == 'succeeded' and job.remote_id and not Conversions.paid_at(job) then
    -- A job that was already there, or was often repeated, may be all that the ledger has of a payment.
    Conversions.adopt(job, {generation = 1, remote_id = job.remote_id, output = job.output})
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

-- A refund must name its payment, since a retry may have bought the next generation by the time it is sent.
local function migrate_errand(errand)
  local job = errand.kind == 'refund' and not errand.payment and Jobs.get(errand.subject)
  if not job then return end
  migrate_job(job)
  local conversion = Conversions.of(job)
  if not (conversion and conversion.payment) then return end
  local last = Records.get('payment:' .. conversion.payment)
  local is_earlier = errand.target ~= conversion.remote_id and last.generation == conversion.generation
  if is_earlier and last.generation == 1 then return end
  errand.payment = conversion.payment - (is_earlier and 1 or 0)
  Payments.amend(errand.payment, {failed = true, refund = 'available'})
end

local found = redis.call('SCAN', state.cursor, 'MATCH', prefix .. '*', 'COUNT', 500)
for _, key in ipairs(found[2]) do
  local name = key:sub(#prefix + 1)
  if name:find('^job:') then
    migrate_job(Records.get(name))
  elseif name:find('^errand:') then
    migrate_errand(Records.get(name))
  elseif name:find('^account:[^:]+:conversion:') then
    migrate_conversion(Records.get(name))
  elseif name:find('^account:[^:]+:gated:') then
    -- Held back for an output folder, which no longer holds anything back.
    for _, id in ipairs(call('SMEMBERS', name)) do Turns.schedule(Jobs.get(id), 'launch') end
    call('DEL', name)
  elseif name:find('^account:[^:]+:undelivered:') then
    call('DEL', name)
  end
end
state.cursor = found[1]
if state.cursor == '0' then Records.delete('migration') end
return state.cursor ~= '0'
