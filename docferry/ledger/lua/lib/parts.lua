-- A batch's entries are kept in parts that are named for their content, so a repeat of a folder stores nothing again.
--
-- An entry is a refused source as JSON, or a job's id. The id is marked '=' unless the batch started an older job anew.
-- Uses: Jobs, Records

local ID_LENGTH, USUAL_LENGTH, MOST_ENTRIES = 16, 32, 128

function Parts.key(id, name)
  return 'part:' .. id .. ':' .. name
end

-- A batch keeps the ids of its parts in one string, which is quick to read and write however long it is.
function Parts.ids_of(batch)
  local ids = {}
  for start = 1, #(batch.parts or ''), ID_LENGTH do table.insert(ids, batch.parts:sub(start, start + ID_LENGTH - 1)) end
  return ids
end

-- The last entry decides, and not its position. So a file more or less changes one part, and not all that follow.
function Parts.is_complete(entries)
  return #entries >= MOST_ENTRIES or tonumber(redis.sha1hex(entries[#entries]):sub(1, 4), 16) % USUAL_LENGTH == 0
end

function Parts.jobs_in(entries)
  local jobs = {}
  for _, entry in ipairs(entries or {}) do
    local job = entry:sub(1, 1) ~= '{' and Jobs.get(entry:match('^=?(.*)'))
    if job then table.insert(jobs, job) end
  end
  return jobs
end

-- Which of a part's sets the job belongs in, if any.
function Parts.set_for(job)
  if job.status == 'succeeded' then return nil end
  return Jobs.is_finished(job) and 'missing' or 'open'
end

function Parts.track(part)
  for _, job in ipairs(Parts.jobs_in(part.entries)) do
    local set = Parts.set_for(job)
    if set then
      call('SADD', Parts.key(part.id, set), job.id)
      job.parts = with(job.parts, part.id)
    end
  end
end

function Parts.store(entries)
  local id = redis.sha1hex(table.concat(entries, '\n')):sub(1, ID_LENGTH)
  return Records.put('part:' .. id, {id = id, entries = entries})
end

function Parts.hold(id)
  call('HINCRBY', 'part_users', id, 1)
end

function Parts.release(id)
  if call('HINCRBY', 'part_users', id, -1) > 0 then return end
  call('HDEL', 'part_users', id)
  for _, name in ipairs({'open', 'missing', 'waiting'}) do call('UNLINK', Parts.key(id, name)) end
  Records.delete('part:' .. id)
end

-- Forgets those that have been dropped.
local function parts_of(job)
  local ids = {}
  for _, id in ipairs(job.parts or {}) do
    if call('HEXISTS', 'part_users', id) == 1 then table.insert(ids, id) end
  end
  job.parts = ids[1] and ids or nil
  return ids
end

-- The id of one of the batch's parts that tracks the job.
function Parts.shared_by(batch, job)
  for _, id in ipairs(job.parts or {}) do
    if (batch.parts or ''):find(id, 1, true) then return id end
  end
end

function Parts.job_began(job)
  for _, id in ipairs(parts_of(job)) do
    call('SADD', Parts.key(id, 'open'), job.id)
    call('SREM', Parts.key(id, 'missing'), job.id)
  end
end

-- Returns whether that settled a part that batches wait for.
function Parts.job_ended(job)
  local settled = false
  for _, id in ipairs(parts_of(job)) do
    call('SREM', Parts.key(id, 'open'), job.id)
    if Parts.set_for(job) then call('SADD', Parts.key(id, 'missing'), job.id) end
    if call('EXISTS', Parts.key(id, 'open')) == 0 and call('EXISTS', Parts.key(id, 'waiting')) == 1 then
      call('SADD', 'settled_parts', id)
      settled = true
    end
  end
  return settled
end
