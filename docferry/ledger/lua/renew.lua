-- Extends a lease.
--
-- In:  job, fence.
-- Out: whether the caller still holds it.

local job = Turns.leased()
if job then Turns.look_again(job, now + LEASE) end
return job ~= nil
