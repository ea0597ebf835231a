#!lua flags=no-writes
-- A dry run: what submit.lua would decide for the same entries, or control.lua for a retry.
--
-- In:  account and entries, as for submit.lua, or entries of {retry: a job's id, proof, pay, redo}.
--      Also what earlier parts of the same run would have changed:
--      held, as Limits.pretend keeps it, and places = {destination -> the job that would have it, or FREED}.
-- Out: decisions, one for each entry as lib/admission.lua describes them, and held and places as they would then stand.
-- Uses: Admission, Conversions, Jobs, Limits

local FREED = ''
local places = args.places
Limits.pretend(args.held)

local function earlier_in_call(job)
  return places[job.place] ~= FREED and places[job.place] or nil
end

local function decide(entry)
  local asked, holder = entry.job, Admission.holder_of(entry.job.place)
  if holder and (places[asked.place] or holder.id) ~= holder.id then
    holder.status, holder.error, holder.may_pay = 'cancelled', {code = 'superseded'}, nil
  end
  if places[asked.place] == asked.id then return {verdict = 'collect'} end
  return Admission.decide(entry, earlier_in_call)
end

local function plan_retry(entry)
  local job = Jobs.get(entry.retry)
  if not job or not Jobs.is_finished(job) then return {verdict = 'ended'} end
  local decision = Admission.retry(job, entry.proof, entry.pay, entry.redo)
  job.price = decision.price
  if decision.verdict == 'convert' then Limits.hold(job) end
  return {verdict = decision.verdict, error = decision.error, job = job}
end

local function plan_submit(entry)
  local asked = entry.job
  asked.account = args.account.id
  local decision, job = decide(entry), Jobs.get(asked.id)
  local displaced = decision.displaced
  if displaced and Jobs.is_unlaunched(displaced) and Jobs.is_certain(displaced) then
    Limits.release(displaced)
    places[asked.place] = FREED
  end
  if decision.verdict == 'convert' then
    asked.budget, asked.batch = decision.budget or (job and job.may_pay and job.budget) or nil, (job or asked).batch
    Limits.release(job or asked)
    asked.price = decision.price
    Limits.hold(asked)
  end
  if decision.verdict == 'convert' or decision.verdict == 'collect' then
    local known = Conversions.known(asked)
    local is_outdated = entry.proof and Conversions.is_news(known, entry.proof)
    decision.failed = decision.verdict == 'collect' and not is_outdated and known and known.error or nil
    -- An unfinished job that was told to overwrite still does, whatever its repeat says.
    decision.overwrite = asked.overwrite or (job and not Jobs.is_finished(job) and job.overwrite) or nil
    if not decision.failed then places[asked.place] = asked.id end
  end
  decision.displaced = nil
  decision.ended = decision.verdict == 'ended' and job.status or nil
  return decision
end

local decisions = {}
for index, entry in ipairs(args.entries) do decisions[index] = (entry.retry and plan_retry or plan_submit)(entry) end
return {decisions = decisions, held = args.held, places = places}
