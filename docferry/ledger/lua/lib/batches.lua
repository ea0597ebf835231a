-- A batch ends when its submitter has sealed it and none of its jobs is open.
--
-- Cron can repeat a job without end, so nothing here visits all of a job's batches. Each waits for one of its parts.
-- Uses: Blockers, Outbox, Parts, Records, Tenants

local RECENT_BATCHES, PARTS_PER_SCRIPT, PARTS_PER_BATCH = 10, 2000, 20

function Batches.get(id)
  return Records.get('batch:' .. id)
end

-- The name of one of its lists and sets.
function Batches.key(id, name)
  return 'batch:' .. id .. ':' .. name
end

function Batches.is_paused(batch)
  return Blockers.get(batch.account, 'jobs_paused', 'batch:' .. batch.id) ~= nil
end

function Batches.progress(batch)
  local report = {paused = Batches.is_paused(batch)}
  for field, value in pairs(batch) do report[field] = value end
  report.total, report.open, report.missing, report.parts, report.tail = batch.total or 0, 0, batch.refused, nil, nil
  for _, id in ipairs(Parts.ids_of(batch)) do
    report.open = report.open + call('SCARD', Parts.key(id, 'open'))
    report.missing = report.missing + call('SCARD', Parts.key(id, 'missing'))
  end
  for _, job in ipairs(Parts.jobs_in(batch.tail)) do
    local set = Parts.set_for(job)
    if set then report[set] = report[set] + 1 end
  end
  -- The record may still wait its turn to be reviewed, or be too old to have heard of a retry.
  report.ended = batch.sealed and report.open == 0 and (batch.ended or now) or nil
  return report
end

-- Starts an ended batch's retention time.
function Batches.retire(batch)
  call('ZADD', 'expiry', batch.ended, 'batch:' .. batch.id)
  -- A folder that cron submits every minute would otherwise fill Redis with batches that added nothing.
  if not (batch.has_new_jobs or batch.request) then call('ZADD', 'idle_batches', batch.ended, batch.id) end
end

local parts_read = 0

function Batches.review(batch)
  if batch.ended or not batch.sealed then return end
  local ids = Parts.ids_of(batch)
  parts_read = parts_read + PARTS_PER_BATCH + #ids
  -- The last part is likely to be the last to settle.
  for index = #ids, 1, -1 do
    if call('EXISTS', Parts.key(ids[index], 'open')) == 1 then
      call('SADD', Parts.key(ids[index], 'waiting'), batch.id)
      return
    end
  end
  batch.ended = now
  for _, code in ipairs({'jobs_paused', 'tasks_failing', 'service_failing'}) do
    Blockers.lift(batch.account, code, 'batch:' .. batch.id)
  end
  if batch.webhook and not Tenants.is_being_erased(batch.tenant_id) then
    Outbox.add_webhook(batch, 'batch', batch.webhook, Batches.progress(batch))
  end
  Batches.retire(batch)
end

-- Reviews as many of the batches that wait for settled parts as one script may. Returns whether some are left.
function Batches.catch_up()
  while parts_read < PARTS_PER_SCRIPT do
    parts_read = parts_read + 1
    local part_id = call('SRANDMEMBER', 'settled_parts')
    if not part_id then return false end
    local id = call('EXISTS', Parts.key(part_id, 'open')) == 0 and call('SPOP', Parts.key(part_id, 'waiting'))
    local batch = id and Batches.get(id)
    if batch then Batches.review(batch) elseif not id then call('SREM', 'settled_parts', part_id) end
  end
  return true
end

-- Makes a part of the batch's last entries, and returns it.
function Batches.close_part(batch)
  if not batch.tail then return nil end
  local part = Parts.store(batch.tail)
  batch.parts, batch.tail = (batch.parts or '') .. part.id, nil
  Parts.hold(part.id)
  return part
end

-- Returns the part that the entry completes, if it does.
function Batches.append(batch, entry)
  batch.total, batch.tail = (batch.total or 0) + 1, batch.tail or {}
  table.insert(batch.tail, entry)
  return Parts.is_complete(batch.tail) and Batches.close_part(batch) or nil
end

local function recent(ids)
  return {unpack(ids, math.max(#ids - RECENT_BATCHES, 0) + 1)}
end

-- `job` is the entry's, unless it is a refusal.
function Batches.add(batch, entry, job)
  local set = job and Parts.set_for(job)
  if set == 'open' then call('SADD', Batches.key(batch.id, 'seen'), job.id) end
  if set and job.batch ~= batch.id then job.later_batches = recent(with(job.later_batches, batch.id)) end
  local part = Batches.append(batch, entry)
  if part then Parts.track(part) end
end

function Batches.seal(batch)
  local part = Batches.close_part(batch)
  if part then Parts.track(part) end
  batch.sealed = true
  call('UNLINK', Batches.key(batch.id, 'seen'))
  if not batch.ended then call('ZREM', 'idle_batches', batch.id) end
  Batches.review(batch)
end

-- The ids of its first batch and its most recent ones, which list it as it ends, and end anew after a retry.
local function listeners(job)
  local ids = {}
  for _, id in ipairs({job.batch or '', unpack(recent(job.later_batches or {}))}) do
    if Records.exists('batch:' .. id) then table.insert(ids, id) end
  end
  return ids
end

function Batches.job_began(job)
  Parts.job_began(job)
  for _, batch_id in ipairs(listeners(job)) do
    local batch = Batches.get(batch_id)
    local id = batch.ended and Parts.shared_by(batch, job)
    if id then
      batch.ended = nil
      Records.keep('batch:' .. batch.id)
      call('SADD', Parts.key(id, 'waiting'), batch.id)
    end
  end
end

function Batches.job_ended(job)
  for _, id in ipairs(listeners(job)) do call('RPUSH', Batches.key(id, 'ended'), job.id) end
  if Parts.job_ended(job) then Batches.catch_up() end
end
