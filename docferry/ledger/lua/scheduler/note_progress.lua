-- The service has said how far a running task has come.
--
-- In:  job, remote_id, progress = {pages_done, pages}.
-- Out: nothing.
-- Uses: Conversions, Jobs

local job = Jobs.get(args.job)
local conversion = job and job.status == 'running' and Conversions.of(job)
if conversion and conversion.remote_id == args.remote_id then conversion.progress = args.progress end
