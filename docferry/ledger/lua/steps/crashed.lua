-- The process that ran a step is gone, or the step raised what nobody expected.
--
-- In:  job, step, and the fence of the step's message; cause, unless the process was killed from outside.
-- Out: nothing.
-- Uses: Accounts, Flow, Jobs, Slots

local CRASHES_TO_FAIL = 3

local job = Jobs.get(args.job)
if not job or job.step ~= args.step or job.crashed_with == args.fence then return end
job.crashed_with = args.fence
local still_leased = job.turn == 'leased' and job.claimed_with == args.fence

if args.cause then
  job.crashes = (job.crashes or 0) + 1
  local error = problem('worker_crashed', {step = job.step, cause = args.cause})
  if Jobs.is_staged(job) and job.crashes >= CRASHES_TO_FAIL and Accounts.is_reconciled(Accounts.get(job.account)) then
    error.facts.final = true
    Flow.finish(job, 'failed', error)
  else
    Jobs.set_trouble(job, error)
    if still_leased then Flow.snooze(job, backoff(job.crashes, 500, 60000)) end
  end
elseif still_leased then
  Flow.lease_expired(job)
end
Slots.fill(Accounts.get(job.account))
