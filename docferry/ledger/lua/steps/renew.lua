-- Extends a lease.
--
-- In:  job, fence; progressed, if the step has got further since the last renewal.
-- Out: whether the caller still holds it.
-- Uses: Accounts, Constants, Leases, Progress

local job = Leases.callers_job()
if not job then return false end
Leases.look_again(job, Constants.LEASE)
if args.progressed then
  job.moved = now
  -- Trying again and again is work, but no progress.
  if not job.trouble then Progress.made(Accounts.get(job.account)) end
end
return true
