-- Some of a batch's unfinished or missing jobs. Changes nothing.
--
-- In:  id; set, which is open or missing; start: the number of the first part to read.
-- Out: ids, and `next`, the start to go on from, unless this was the end.
-- Uses: Batches, Parts

local PARTS_PER_SCRIPT = 200

local batch, ids = Batches.get(args.id) or {}, {}
local parts, next_start = Parts.ids_of(batch), args.start + PARTS_PER_SCRIPT
for index = args.start, math.min(#parts, next_start - 1) do
  for _, id in ipairs(call('SMEMBERS', Parts.key(parts[index], args.set))) do table.insert(ids, id) end
end
if next_start <= #parts then return {ids = ids, next = next_start} end
for _, job in ipairs(Parts.jobs_in(batch.tail)) do
  if Parts.set_for(job) == args.set then table.insert(ids, job.id) end
end
return {ids = ids}
