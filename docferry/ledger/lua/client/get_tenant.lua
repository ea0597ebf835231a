-- A tenant as it stands this month. Changes nothing.
--
-- In:  id, name.
-- Out: the tenant. One that is not known yet has no limits.
-- Uses: Tenants

return Tenants.open(args.id, args.name)
