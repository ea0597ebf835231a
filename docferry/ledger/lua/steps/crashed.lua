-- The process that ran a step is gone, or the step raised what nobody expected.
--
-- In:  job, step, and the fence of the step's message; cause, unless the process was killed from outside.
-- Out: nothing.
-- Uses: Accounts, Flow, Jobs, Slots

local CRASHES_TO_FAIL = 3

local job = Jobs.get(args.job)
if not job or job.step ~= args.step or (job.trouble and job.trouble.facts or {}).fence == args.fence then return end
local still_leased = job.turn == 'leased' and job.message_fence == args.fence

if args.cause then
  local error = problem('worker_crashed', {step = job.step, cause = args.cause, fence = args.fence})
  Jobs.count_failure(job, error)
  if Jobs.is_staged(job) and job.tries >= CRASHES_TO_FAIL and Accounts.is_reconciled(Accounts.get(job.account)) then
    error.facts.final = true
    Flow.finish(job, 'failed', error)
  elseif still_leased then
    Flow.snooze(job, Jobs.retry_delay(job, 500, 60000))
  end
elseif still_leased then
  Flow.lease_expired(job)
end
Slots.fill(Accounts.get(job.account))
