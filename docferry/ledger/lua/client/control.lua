-- What a person does to jobs: cancel, abandon, pause, resume, adopt or retry.
--
-- In:  action, jobs (ids); to adopt, owner; to retry, pay, redo, marker, reporter, and proofs of payment by job id.
-- Out: for each id, {job}, {job, error}, or {} if there is no such job.
-- Uses: Accounts, Admission, Conversions, Flow, Jobs, Lifecycle, Payments, Slots, Splits, Waiting

local actions = {}

function actions.cancel(job)
  if not Jobs.is_finished(job) then Lifecycle.cancel(job, problem('cancelled')) end
end

-- The way out when a task can't be reached any more. The conversion is remembered, so a retry buys no second one.
function actions.abandon(job)
  actions.cancel(job)
  for _, part_job in ipairs(Splits.open_jobs(job)) do actions.abandon(part_job) end
  if Jobs.is_finished(job) then return end
  if Conversions.in_doubt_for(job) then Payments.bill(job, Conversions.of(job)) end
  Flow.finish(job, 'cancelled', problem('abandoned'))
end

function actions.pause(job)
  Lifecycle.set_paused(job, true)
end

-- Resuming also lets any worker run a job whose own command has gone.
function actions.resume(job)
  if Waiting.pause_of(job) and not Jobs.is_finished(job) then Jobs.note(job, 'resumed') end
  if job.paused then Lifecycle.set_paused(job, nil) end
  if Waiting.pause_of(job) then Lifecycle.set_paused(job, false) end
  if job.owner and not Jobs.has_worker(job) then Lifecycle.hand_to(job, nil) end
end

function actions.adopt(job)
  Lifecycle.hand_to(job, args.owner)
end

-- If only our reading of the task failed, the same generation is asked again.
local function ask_again_if_inconclusive(conversion)
  if not (conversion and conversion.state == 'failed' and conversion.inconclusive) then return end
  local readable = (conversion.remote_id or '') ~= ''
  Conversions.move(conversion, 'ask_again', readable and 'running' or 'uploaded')
  conversion.error, conversion.inconclusive, conversion.remote_id = nil, nil, readable and conversion.remote_id or nil
  Payments.amend(conversion.payment, {failed = false})
end

function actions.retry(job)
  if job.erased or not Jobs.is_finished(job) then return end
  local proof = args.proofs and args.proofs[job.id]
  local decision = Admission.retry(job, proof, args.pay, args.redo)
  if decision.must_pay and not args.pay then
    local pages = decision.price or job.pages
    return problem('payment_required', {job = job.id, name = job.name, pages = pages, redo = decision.redo})
  end
  if decision.error then return decision.error end
  if proof then Lifecycle.adopt(job, proof) end
  ask_again_if_inconclusive(Conversions.of(job))
  for _, conversion in ipairs(Splits.conversions(Conversions.of(job))) do ask_again_if_inconclusive(conversion) end
  Lifecycle.displace(decision, job)
  job.pay_again = args.pay and (decision.must_pay or not decision.redo) or nil
  job.marker, job.reporter, job.owner = args.marker, args.reporter, nil
  Lifecycle.begin(job, decision)
end

local outcomes, accounts = {}, {}
for index, id in ipairs(args.jobs) do
  local job = Jobs.get(id)
  outcomes[index] = job and {job = job, error = actions[args.action](job)} or {}
  if job then accounts[job.account] = true end
end
for id in pairs(accounts) do Slots.fill(Accounts.get(id)) end
return outcomes
