-- How batches stand. Changes nothing.
--
-- In:  ids.
-- Out: those that exist, each with its counts.
-- Uses: Batches

local reports = {}
for _, id in ipairs(args.ids) do
  local batch = Batches.get(id)
  if batch then table.insert(reports, Batches.progress(batch)) end
end
return reports
