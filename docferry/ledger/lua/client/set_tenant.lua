-- Sets a tenant's limits. What it has held and spent this month stays.
--
-- In:  id, name, and limits = {max_running, pages}, where false lifts a limit and one that is left out stays.
-- Out: nothing.
-- Uses: Accounts, Slots, Tenants

local tenant = Tenants.open(args.id, args.name)
for field, limit in pairs(args.limits) do tenant[field] = limit or nil end
for _, id in ipairs(call('SMEMBERS', 'accounts')) do Slots.fill(Accounts.get(id)) end
