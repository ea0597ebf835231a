-- The `convert` tasks of applications, as far as their jobs know of them.
--
-- A task is in `job.tasks` while it waits, or has failed and would resume. For that long its record is kept, with the
-- callback that ends it. ANYONE in that list stands for the callers that aren't tasks.
-- Uses: Constants, Records

-- A failed job can be asked for without end, so beyond this many tasks it forgets those that no longer wait.
local REMEMBERED = 100

function Canvas.get(id)
  return Records.get('canvas:' .. id) or {}
end

function Canvas.open(id)
  return Records.put('canvas:' .. id, Canvas.get(id))
end

function Canvas.release(job, is_released)
  local kept
  for _, id in ipairs(job.tasks or {}) do
    if not is_released(id) then
      kept = kept or {}
      table.insert(kept, id)
    elseif id ~= Constants.ANYONE then
      Canvas.get(id).callback = nil
      Records.retire('canvas:' .. id)
    end
  end
  job.tasks = kept
end

-- `awaited` says that the job was under way for an earlier caller, and `began` that this submit started it.
function Canvas.join(job, given, awaited, began)
  if not job.ended and (given and awaited and not job.tasks or not given and job.tasks) then
    job.tasks = with(job.tasks, Constants.ANYONE)
  end
  if not given then return end
  -- A workflow that starts the job again replaces those that failed on it.
  if began or #(job.tasks or {}) >= REMEMBERED then
    Canvas.release(job, function(id) return Canvas.get(id).failed or (began and id == Constants.ANYONE) end)
  end
  local task = Canvas.open(given.id)
  task.job, task.callback, job.tasks = job.id, given.callback, with(job.tasks, given.id)
  Records.keep('canvas:' .. given.id)
end

function Canvas.callbacks(job)
  local callbacks = {}
  for _, id in ipairs(job.tasks or {}) do callbacks[#callbacks + 1] = Canvas.get(id).callback end
  return callbacks
end
