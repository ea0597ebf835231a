-- A tenant as it stands this month. Changes nothing.
--
-- In:  id, name.
-- Out: the tenant. One that is not known yet has no limits.
-- Uses: Records, Tenants

local tenant = Tenants.open(args.id, args.name)
Records.forget_changes()
return tenant
