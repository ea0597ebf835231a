-- What a dispatcher does each second for the whole ledger.
--
-- In:  full: whether Redis has reached its maxmemory.
-- Out: whether there is more to do.
-- Uses: Batches, Blockers

-- Memory in use wavers, and launches must not start and stop with it.
local FULL_FOR = 5000

for _, id in ipairs(args.full and call('SMEMBERS', 'accounts') or {}) do
  Blockers.set(id, 'redis_full', nil, now + FULL_FOR)
end
return Batches.catch_up()
