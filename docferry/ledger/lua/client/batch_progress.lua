-- How batches stand. Changes nothing.
--
-- In:  ids.
-- Out: those that exist, each with its counts, and whether it is paused.
-- Uses: Batches, Jobs, Parts

local JOBS_READ = 20

-- Pausing a batch pauses each unfinished job, so a few can speak for the rest. The last were added most recently.
local function is_paused(batch)
  local parts, ids = Parts.ids_of(batch), {}
  for _, job in ipairs(Parts.jobs_in(batch.tail)) do
    if not Jobs.is_finished(job) then table.insert(ids, job.id) end
  end
  for index = #parts, 1, -1 do
    if #ids >= JOBS_READ then break end
    for _, id in ipairs(call('SMEMBERS', Parts.key(parts[index], 'open'))) do table.insert(ids, id) end
  end
  for index = 1, math.min(#ids, JOBS_READ) do
    if not (Jobs.get(ids[index]) or {}).paused then return false end
  end
  return #ids > 0
end

local reports = {}
for _, id in ipairs(args.ids) do
  local batch = Batches.get(id)
  if batch then
    local report = Batches.progress(batch)
    report.paused = report.open > 0 and is_paused(batch)
    table.insert(reports, report)
  end
end
return reports
