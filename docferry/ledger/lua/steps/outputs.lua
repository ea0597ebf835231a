#!lua flags=no-writes
-- Where other jobs have put the result of the caller's conversion.
--
-- In:  job.
-- Out: some locations.
-- Uses: Conversions, Indexes, Jobs

local JOBS_READ = 50

local job = Jobs.get(args.job)
if not job then return {} end
local outputs, ids = {Conversions.of(job).output}, Indexes.jobs_near(job.conversion)
for index = 1, math.min(#ids, JOBS_READ) do
  local other = Jobs.get(ids[index])
  if other.output and other.account == job.account and other.conversion == job.conversion then
    with(outputs, other.output)
  end
end
return outputs
