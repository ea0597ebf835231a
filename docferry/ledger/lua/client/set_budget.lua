-- Makes a budget or changes its size. What is held and spent stays.
--
-- In:  name, pages.
-- Out: the budget.
-- Uses: Records

local name = 'budget:' .. args.name
local budget = Records.get(name) or Records.put(name, {name = args.name, held = 0, spent = 0})
budget.pages = args.pages
call('SADD', 'budgets', args.name)
return budget
