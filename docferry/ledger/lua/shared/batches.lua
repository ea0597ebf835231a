-- A batch ends when its submitter has sealed it and none of its jobs is open.

local RECENT_BATCHES = 20

function Batches.get(id)
  return Records.get('batch:' .. id)
end

local function part(id, name)
  return 'batch:' .. id .. ':' .. name
end

function Batches.progress(batch)
  local report = {}
  for field, value in pairs(batch) do report[field] = value end
  report.total = call('LLEN', part(batch.id, 'entries'))
  report.open = call('SCARD', part(batch.id, 'open'))
  report.missing = call('SCARD', part(batch.id, 'missing')) + batch.refused
  return report
end

function Batches.review(batch)
  if batch.ended or not batch.sealed or call('EXISTS', part(batch.id, 'open')) == 1 then return end
  batch.ended = now
  Errands.announce_batch(batch)
  Records.retire('batch:' .. batch.id)
  -- A folder that cron submits every minute would otherwise fill Redis with batches that added nothing.
  if not batch.has_new_jobs then call('ZADD', 'idle_batches', now, batch.id) end
end

local function batches_of(job)
  local batches, ids = {}, {}
  for _, id in ipairs(job.later_batches or {}) do
    if Batches.get(id) then table.insert(batches, Batches.get(id)); table.insert(ids, id) end
  end
  job.later_batches = ids[1] and ids or nil
  table.insert(batches, job.batch and Batches.get(job.batch) or nil)
  return batches
end

function Batches.track(batch, job)
  if job.status == 'succeeded' then return end
  call('SADD', part(batch.id, FINISHED[job.status] and 'missing' or 'open'), job.id)
  if job.batch ~= batch.id and not contains(job.later_batches, batch.id) then
    job.later_batches = with(job.later_batches, batch.id)
    -- Cron can repeat a failed job without end. Only its recent batches hear of a retry.
    if FINISHED[job.status] and #job.later_batches > RECENT_BATCHES then table.remove(job.later_batches, 1) end
  end
end

function Batches.job_began(job)
  for _, batch in ipairs(batches_of(job)) do
    call('SADD', part(batch.id, 'open'), job.id)
    if job.status then call('SREM', part(batch.id, 'missing'), job.id) end
    if batch.ended then
      batch.ended = nil
      Records.keep('batch:' .. batch.id)
    end
  end
end

function Batches.job_ended(job)
  for _, batch in ipairs(batches_of(job)) do
    call('SREM', part(batch.id, 'open'), job.id)
    call('RPUSH', part(batch.id, 'ended'), job.id)
    Batches.track(batch, job)
    Batches.review(batch)
  end
end
