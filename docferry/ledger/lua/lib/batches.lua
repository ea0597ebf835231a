-- A batch ends when its submitter has sealed it and none of its jobs is open.
-- Uses: Jobs, Outbox, Records

local RECENT_BATCHES = 20

function Batches.get(id)
  return Records.get('batch:' .. id)
end

-- The name of one of its lists and sets.
function Batches.key(id, name)
  return 'batch:' .. id .. ':' .. name
end

function Batches.progress(batch)
  local report = {}
  for field, value in pairs(batch) do report[field] = value end
  report.total = call('LLEN', Batches.key(batch.id, 'entries'))
  report.open = call('SCARD', Batches.key(batch.id, 'open'))
  report.missing = call('SCARD', Batches.key(batch.id, 'missing')) + batch.refused
  return report
end

function Batches.review(batch)
  if batch.ended or not batch.sealed or call('EXISTS', Batches.key(batch.id, 'open')) == 1 then return end
  batch.ended = now
  if batch.webhook then Outbox.add_webhook(batch, 'batch', batch.webhook, Batches.progress(batch)) end
  Records.retire('batch:' .. batch.id)
  -- A folder that cron submits every minute would otherwise fill Redis with batches that added nothing.
  if not (batch.has_new_jobs or batch.request) then call('ZADD', 'idle_batches', now, batch.id) end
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
  call('SADD', Batches.key(batch.id, Jobs.is_finished(job) and 'missing' or 'open'), job.id)
  if job.batch == batch.id or set_of(job.later_batches)[batch.id] then return end
  job.later_batches = with(job.later_batches, batch.id)
  -- Cron can repeat a failed job without end. Only its recent batches hear of a retry.
  if Jobs.is_finished(job) and #job.later_batches > RECENT_BATCHES then table.remove(job.later_batches, 1) end
end

function Batches.job_began(job)
  for _, batch in ipairs(batches_of(job)) do
    call('SADD', Batches.key(batch.id, 'open'), job.id)
    if job.status then call('SREM', Batches.key(batch.id, 'missing'), job.id) end
    if batch.ended then
      batch.ended = nil
      Records.keep('batch:' .. batch.id)
    end
  end
end

function Batches.job_ended(job)
  for _, batch in ipairs(batches_of(job)) do
    call('SREM', Batches.key(batch.id, 'open'), job.id)
    call('RPUSH', Batches.key(batch.id, 'ended'), job.id)
    Batches.track(batch, job)
    Batches.review(batch)
  end
end
