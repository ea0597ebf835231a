-- A dry run: what retrying finished jobs would cost, if each paid only where it must. Changes nothing.
--
-- In:  jobs (ids); pay: to buy anew even what could be asked for; proofs, as for control.lua; held, as for plan.lua.
-- Out: quotes, one for each finished job: {job, pays} or {job, error}; and held as it would then stand.
-- Uses: Admission, Conversions, Jobs, Limits

local quotes = {}
Limits.pretend(args.held)

local function quote(job)
  local conversion, proof = Conversions.of(job), args.proofs[job.id]
  local is_free = Conversions.can_be_asked_for(job) or (conversion or {}).inconclusive
    or (proof and Conversions.is_news(conversion, proof))
  local asked = setmetatable({pay_again = args.pay or not is_free}, {__index = job})
  local decision = Admission.start(asked, proof)
  if decision.verdict == 'convert' then Limits.hold(asked) end
  return {job = job, pays = decision.verdict == 'convert', error = decision.error}
end

for _, id in ipairs(args.jobs) do
  local job = Jobs.get(id)
  if job and Jobs.is_finished(job) then table.insert(quotes, quote(job)) end
end
return {quotes = quotes, held = args.held}
