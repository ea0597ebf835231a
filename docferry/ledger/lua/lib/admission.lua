-- The one check of whether a job may go ahead, and at what cost. It only reads, so a dry run can ask it too.
--
-- A decision has one of these verdicts:
--   convert        the job may pay. `budget` is where its pages are to be held, if they aren't yet, and `price`
--                  how many those are, if some of its parts are paid for
--   collect        its content is paid for: it fetches the result for free, if that can be had
--   already_there  the result is at `output`
--   ended          the job failed or was cancelled earlier, and stays so
--   refused        `error` says why
-- `displaced` is a job that must stop for it: one with the same destination, or the same job if it is over budget.
-- Uses: Conversions, Jobs, Limits, Splits

local MENDABLE =
  set_of({'output_conflict', 'source_missing', 'source_changed', 'superseded', 'budget_exceeded', 'revoked'})

-- So that a command that is run again by accident pays nothing.
local REDONE_FOR = 86400000

local function refuse(error, displaced)
  return {verdict = 'refused', error = error, displaced = displaced}
end

-- Another tenant's job is never named. A dry run's own earlier jobs have no records.
local function destination_taken(job, holder_id, path)
  local holder = Jobs.get(holder_id) or job
  local named = holder.tenant_id == job.tenant_id and holder_id or nil
  return problem('output_conflict', {job = named, path = path or job.out .. '/' .. job.target})
end

-- Whether a job that ended with this error starts again when it is submitted with the cause mended.
function Admission.is_mendable(error)
  return MENDABLE[error.code]
end

-- The unfinished job that has reserved a destination. A dry run ends jobs in its own copies of their records alone.
function Admission.holder_of(place)
  local holder = Jobs.get(call('HGET', 'places', place) or '')
  return holder and not Jobs.is_finished(holder) and holder or nil
end

-- Another unfinished job that is on its way to this one's destination makes way, or is a conflict.
local function claim_destination(job, decision, earlier_in_call)
  local sibling = earlier_in_call(job)
  if sibling and sibling ~= job.id then return refuse(destination_taken(job, sibling)) end
  local holder = Admission.holder_of(job.place)
  -- A job that isn't told to overwrite is no danger to a result that is there.
  if not holder or holder.id == job.id or (decision.output and not holder.overwrite) then return decision end
  local abandoned = holder.owner and holder.owner ~= job.owner and not Jobs.has_worker(holder)
  local is_own = holder.tenant_id == job.tenant_id and (Jobs.is_rehearsal(holder) or not Jobs.is_rehearsal(job))
  local takes_over = abandoned or (job.overwrite and is_own)
  if not (takes_over and Jobs.is_unlaunched(holder) and Jobs.is_certain(holder)) then
    return refuse(destination_taken(job, holder.id))
  end
  decision.displaced = holder
  return decision
end

local function hold_pages(job, decision, budget)
  if decision.verdict ~= 'convert' then return decision end
  if budget and not Limits.budget(budget) then return refuse(problem('unknown_budget', {budget = budget})) end
  local pages = decision.price or job.pages
  local error = budget and Limits.excess('budget:' .. budget, job, pages, decision.displaced)
    or job.tenant_id and not job.may_pay and Limits.excess('tenant:' .. job.tenant_id, job, pages, decision.displaced)
  decision.budget = budget
  return error and refuse(error) or decision
end

local function would_pay(job, proof, pay_again)
  if not proof and not Conversions.paid_at(job) then return true end
  local conversion = Conversions.of(job)
  return pay_again and not (conversion and conversion.state == 'running' and conversion.leader)
end

-- For a job that is to start, or to start again.
function Admission.start(job, proof, earlier_in_call)
  local decision = {verdict = would_pay(job, proof, job.pay_again) and 'convert' or 'collect', price = Splits.price(job)}
  decision.paid_before = proof ~= nil or Conversions.paid_at(job) ~= nil
  return hold_pages(job, claim_destination(job, decision, earlier_in_call or function() end), job.budget)
end

-- For a job that is to replace the result that it has. If a later one has been bought since, it takes that.
local function redo_decision(job, proof)
  local conversion = Conversions.of(job)
  local known = proof and Conversions.is_news(conversion, proof) and proof or conversion
    or {state = 'succeeded', generation = 1, remote_id = job.remote_id}
  if job.redo and job.pays and not job.error and job.ended > now - REDONE_FOR then
    return refuse(problem('already_redone', {name = job.name}))
  end
  local is_latest = known.state == 'succeeded' and known.remote_id == job.remote_id
  local must_pay = is_latest or not (known.state == 'succeeded' or known.state == 'running')
  if must_pay and job.upload and not job.stored then return refuse(problem('source_missing', {name = job.name})) end
  local decision = Admission.start(setmetatable({pay_again = must_pay}, {__index = job}), proof)
  decision.must_pay, decision.redo = must_pay, known.generation - (is_latest and 0 or 1)
  return decision
end

-- For a finished job that is to be tried again. `must_pay` says that no result can be asked for, so it is decided as
-- if it were told to pay.
function Admission.retry(job, proof, pay, redo)
  if redo and (job.redo or not job.error) then return redo_decision(job, proof) end
  local conversion = Conversions.of(job) or {}
  local is_free = Conversions.can_be_asked_for(job) or (conversion.inconclusive and (conversion.remote_id or '') ~= '')
    or (proof and Conversions.is_news(Conversions.of(job), proof)) or Splits.can_be_asked_for(job)
  local decision = Admission.start(setmetatable({pay_again = pay or not is_free}, {__index = job}), proof)
  if decision.verdict == 'convert' and not redo and Jobs.has_warning(job, 'workflow_ended') then
    local pages = decision.price or job.pages
    return refuse(problem('payment_required', {job = job.id, name = job.name, pages = pages, workflow = true}))
  end
  decision.must_pay = not is_free
  return decision
end

-- A repeat's limits apply to whatever its job may still pay for.
local function carry_on(job, entry)
  local asked, paid_at = entry.job, Conversions.paid_at(job)
  local pay_again = (asked.pay_again or job.pay_again) and (paid_at or 0) < job.asked
  if entry.found == 'there' or not would_pay(job, entry.proof, pay_again) then return {verdict = 'collect'} end
  if entry.found == 'conflict' and not asked.overwrite and not job.overwrite then return refuse(entry.conflict) end
  local budget = asked.budget or job.budget
  local decision = {verdict = 'convert', price = job.price, paid_before = entry.proof ~= nil or paid_at ~= nil}
  decision = hold_pages(job, decision, not (job.may_pay and job.budget == budget) and budget or nil)
  if decision.error and job.may_pay then decision.displaced = job end
  return decision
end

-- A folder in the store is named for its ledger. A job from before a change of that name stays where it is.
local function is_settled(job, asked)
  return job.key or job.place ~= asked.place
end

-- Whether a finished job is the answer to its repeat. Without a key, the answer must be true of the destination.
local function stands(job, entry)
  local asked = entry.job
  if not job.error then
    local replacing = entry.found == 'conflict' and asked.overwrite
    return is_settled(job, asked) or (entry.found ~= 'there' and job.output == entry.output and not replacing)
  end
  local more_time = (asked.start_timeout or math.huge) > (job.start_timeout or math.huge)
  if job.error.code == 'start_timeout' and more_time then return false end
  -- A request with a key may be sent any number of times, and pays again only once.
  if MENDABLE[job.error.code] or (asked.pay_again and not (job.key and job.pay_again)) then return false end
  if job.key then return true end
  local known = Conversions.known(job)
  local to_be_had = known and known.state == 'succeeded' and not Jobs.was_rejected(job)
  if entry.proof and Conversions.is_news(known, entry.proof) then return false end
  return not (entry.found == 'there' or to_be_had or job.error.code == 'result_expired')
end

-- A result that lies at another job's destination may be about to be replaced.
local function already_there(entry, earlier_in_call)
  local asked, decision = entry.job, {verdict = 'already_there', output = entry.output}
  local place = entry.output_place or asked.place
  if place == asked.place then return claim_destination(asked, decision, earlier_in_call) end
  local holder = Admission.holder_of(place)
  local doomed = holder and holder.overwrite and holder.conversion ~= asked.conversion
  return doomed and refuse(destination_taken(asked, holder.id, holder.out .. '/' .. holder.target)) or decision
end

-- `earlier_in_call(job)` is the id of the job that this same call has already given its destination to.
function Admission.decide(entry, earlier_in_call)
  local asked, job = entry.job, Jobs.get(entry.job.id)
  if asked.budget and not Limits.budget(asked.budget) then
    return refuse(problem('unknown_budget', {budget = asked.budget}))
  end
  -- The store may still have a result that was erased, which proves nothing.
  local proof, known = entry.proof, Conversions.of(asked)
  if proof and not proof.output and known and known.generation > proof.generation then entry.proof = nil end
  if job and job.request ~= asked.request then return refuse(problem('idempotency_conflict', {job = job.id})) end
  local conflict = job and Jobs.metadata_conflict(job, asked)
  if conflict then return refuse(conflict) end
  if job and not Jobs.is_finished(job) then return carry_on(job, entry) end
  if job and stands(job, entry) then
    if job.error then return {verdict = 'ended'} end
    if not is_settled(job, asked) then return already_there(entry, earlier_in_call) end
    return {verdict = 'already_there', output = entry.found == 'there' and entry.output or job.output}
  end
  if entry.found == 'there' then return already_there(entry, earlier_in_call) end
  if entry.found == 'conflict' and not asked.overwrite then return refuse(entry.conflict) end
  return Admission.start(asked, entry.proof, earlier_in_call)
end
