-- Extends a lease.
--
-- In:  job, fence.
-- Out: whether the caller still holds it.
-- Uses: Constants, Leases

local job = Leases.callers_job()
if job then Leases.look_again(job, Constants.LEASE) end
return job ~= nil
