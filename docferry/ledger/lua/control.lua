-- What a person does to jobs: cancel, abandon, pause, resume, adopt or retry.
--
-- In:  action, jobs (ids); to adopt, owner; to retry, pay and marker.
-- Out: for each id, {job}, {job, error}, or {} if there is no such job.

local actions = {}

function actions.cancel(job)
  if not FINISHED[job.status] then Jobs.cancel(job, 'cancelled', 'The job was cancelled before its launch.') end
end

-- The way out when a task can't be reached any more. The conversion is remembered, so a retry buys no second one.
function actions.abandon(job)
  actions.cancel(job)
  if FINISHED[job.status] then return end
  if Conversions.in_doubt_for(job) then Payments.bill(job, Conversions.of(job)) end
  Jobs.finish(job, 'cancelled', problem('abandoned', 'The job was given up, though it may have been paid for.'))
end

function actions.pause(job)
  if not FINISHED[job.status] and not job.paused then Jobs.move(job, function() job.paused = true end) end
end

-- Resuming also lets any worker run a job whose own command has gone.
function actions.resume(job)
  if job.paused then Jobs.move(job, function() job.paused = nil end) end
  if job.owner and not Jobs.has_worker(job) then Jobs.hand_to(job, nil) end
end

function actions.adopt(job)
  Jobs.hand_to(job, args.owner)
end

function actions.retry(job)
  if not FINISHED[job.status] then return end
  local conversion = Conversions.of(job)
  if conversion and conversion.state == 'failed' and conversion.error.code == 'assumption_contradicted' then
    -- Only our reading of the task failed, so the same generation is asked again.
    local readable = (conversion.remote_id or '') ~= ''
    conversion.state, conversion.error, conversion.ended = readable and 'running' or 'uploaded', nil, nil
    conversion.remote_id = readable and conversion.remote_id or nil
    Payments.amend(conversion.payment, {failed = false})
  end
  if not args.pay and not Conversions.can_be_asked_for(job) then
    return problem('payment_required', 'A retry of ' .. job.name .. ' would pay for ' .. job.pages ..
      (job.pages == 1 and ' page' or ' pages') .. '. To go ahead: docferry retry ' .. job.id .. ' --pay', false, 'pay')
  end
  local asked = setmetatable({pay_again = args.pay or false}, {__index = job})
  local decision = Admission.start(asked)
  if decision.error then return decision.error end
  Admission.displace(decision, job)
  Jobs.give_up_rejected(job, args.pay)
  job.may_pay, job.pay_again = decision.verdict == 'convert' or nil, args.pay or nil
  job.marker, job.owner = args.marker, nil
  Jobs.begin(job)
end

local outcomes, accounts = {}, {}
for index, id in ipairs(args.jobs) do
  local job = Jobs.get(id)
  outcomes[index] = job and {job = job, error = actions[args.action](job)} or {}
  if job then accounts[job.account] = true end
end
for id in pairs(accounts) do Slots.fill(Accounts.get(id)) end
return outcomes
