-- A dry run: what retrying finished jobs would cost, if each paid only where it must. Changes nothing.
--
-- In:  jobs (ids); pay: to buy anew even what could be asked for; held, as for plan.lua.
-- Out: quotes, one for each finished job: {job, pays} or {job, error}; and held as it would then stand.
-- Uses: Admission, Budgets, Conversions, Jobs, Records

local held, quotes = args.held, {}
for name, pages in pairs(held) do Records.get(name).held = pages end

local function quote(job)
  local is_free = Conversions.can_be_asked_for(job) or (Conversions.of(job) or {}).inconclusive
  local asked = setmetatable({pay_again = args.pay or not is_free}, {__index = job})
  local decision = Admission.start(asked)
  if decision.verdict == 'convert' then
    Budgets.hold(asked)
    for name, limit in pairs(Budgets.of(job)) do held[name] = limit.pages and limit.held end
  end
  return {job = job, pays = decision.verdict == 'convert', error = decision.error}
end

for _, id in ipairs(args.jobs) do
  local job = Jobs.get(id)
  if job and Jobs.is_finished(job) then table.insert(quotes, quote(job)) end
end
return {quotes = quotes, held = held}
