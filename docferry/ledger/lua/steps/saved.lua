-- The caller's store has the result. The step goes on to deliver it.
--
-- In:  job, fence, remote_id, store, and the service's warnings about the result.
-- Out: whether the caller still holds its lease.
-- Uses: Accounts, Conversions, Leases, Slots, Stores

local job = Leases.callers_job()
if not job then return false end
local conversion = Conversions.of(job)
if conversion.remote_id == args.remote_id then
  conversion.stores, conversion.missing = with(conversion.stores, args.store), nil
  conversion.warnings = args.warnings
end
Stores.changed()
Stores.stop_expecting(conversion)
Slots.fill(Accounts.get(job.account))
return true
