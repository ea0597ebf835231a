-- Makes a budget, changes its size, or deletes it. Jobs that hold pages in it carry on.
--
-- In:  name; pages, unless it is to be deleted.
-- Out: nothing.
-- Uses: Limits, Records

local name = 'budget:' .. args.name
local budget = Records.get(name) or Records.put(name, {name = args.name})
if not budget.pages then
  -- What was paid under an earlier budget of this name doesn't count.
  budget.since, budget.opening = tonumber(call('GET', 'sequence')), nil
  for _, tally in pairs({budget.real, budget.rehearsed}) do tally.spent = 0 end
end
budget.pages = args.pages
call(args.pages and 'SADD' or 'SREM', 'budgets', args.name)
Limits.drop_if_unused(name)
