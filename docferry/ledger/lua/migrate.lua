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
  if conversion.paid_generation then return end
  if LAUNCHED[conversion.state] then
    conversion.paid_generation, conversion.paid_at = conversion.generation, conversion.launched or conversion.ended or 0
  elseif conversion.generation > 1 then
    conversion.paid_generation, conversion.paid_at = conversion.generation - 1, 0
  end
  if conversion.copy then
    conversion.output, conversion.delivered = conversion.copy.location, conversion.state == 'succeeded' or nil
  end
  conversion.copy = nil
end

local function was_retried(job)
  for _, event in ipairs(job.timeline or {}) do
    if FINISHED[event[2]] then return true end
  end
  return job.retries ~= nil
end

local function migrate_job(job)
  job.upload = job.source:find('/sources/' .. ('%x'):rep(32) .. '$') and true or nil
  job.restarts_when_submitted, job.receipt = nil, nil
  job.pay_again = job.may_pay and not FINISHED[job.status] and was_retried(job) or nil
  local conversion = Conversions.of(job)
  if not conversion then return end
  migrate_conversion(conversion)
  conversion.uploads_only = job.upload == true and conversion.uploads_only ~= false
  if job.status == 'succeeded' and job.remote_id == conversion.remote_id then conversion.delivered = true end
  if conversion.payer == job.id then
    conversion.payer = nil
    Payments.record(job, conversion, conversion.paid_at)
  end
  if conversion.leader == job.id and Conversions.in_doubt(conversion) and not job.deadline then
    conversion.start_timeout = false
  end
end

local found = redis.call('SCAN', state.cursor, 'MATCH', prefix .. '*', 'COUNT', 500)
for _, key in ipairs(found[2]) do
  local name = key:sub(#prefix + 1)
  if name:find('^job:') then
    migrate_job(Records.get(name))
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
