-- A dry run: what submit.lua would decide for the same entries. Changes nothing.
--
-- In:  account; entries, as for submit.lua; and what earlier parts of the same run would have changed:
--      held = {budget -> pages} and places = {destination -> job id}.
-- Out: decisions, one for each entry, and held and places as they would then stand.

local held, places = args.held, args.places
for name, pages in pairs(held) do Budgets.get(name).held = pages end

local function move_hold(job, change)
  change(job)
  if job.budget then held[job.budget] = Budgets.get(job.budget).held end
end

local decisions = {}
for index, entry in ipairs(args.entries) do
  local asked = entry.job
  asked.account = args.account.id
  local job, decision = Jobs.get(asked.id), {verdict = 'collect'}
  if places[asked.place] ~= asked.id then
    decision = Admission.decide(entry, function(each) return places[each.place] end)
  end
  local displaced = decision.displaced
  if displaced and is_unlaunched(displaced) and Jobs.is_certain(displaced) then move_hold(displaced, Budgets.release) end
  if decision.budget then
    move_hold(job or asked, Budgets.release)
    move_hold({budget = decision.budget, pages = asked.pages}, Budgets.hold)
  end
  if decision.verdict == 'convert' or decision.verdict == 'collect' then places[asked.place] = asked.id end
  decision.displaced = displaced and displaced.id
  decision.job = decision.verdict == 'ended' and job or nil
  decision.failed = decision.verdict == 'collect' and (Conversions.known(asked) or {}).error or nil
  decisions[index] = decision
end
Records.forget_changes()
return {decisions = decisions, held = held, places = places}
