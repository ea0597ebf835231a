-- The service has shown a launched task. If it has ended, its token passes to the next ready job here.
--
-- In:  job, fence, key, task = {remote_id, state, error, refund, try_again, inconclusive}.
-- Out: a step result; see lib/step.lua.
-- Uses: Blockers, Conversions, Flow, Payments, Step, Tokens

local FREE_RETRIES = 3
local task = args.task

return Step.succeed(function(job, conversion, account)
  conversion.key, conversion.missing = args.key, nil
  if conversion.state == 'running' and task.state == 'running' then return Flow.advance(job) end
  if conversion.state ~= 'running' then
    Blockers.lift(account.id, 'no_credit')
    local allows = (Blockers.get(account.id, 'slots_refused') or {}).allows
    if allows and Tokens.slots_in_use(account) > allows then Blockers.lift(account.id, 'slots_refused') end
  end
  if task.state == 'succeeded' then Blockers.clear(job, 'tasks_failing') end
  if task.state == 'failed' and not task.inconclusive then Blockers.blame(job, 'tasks_failing', task.error) end
  conversion.early_polls = nil
  Conversions.move(conversion, 'observe', task.state)
  conversion.remote_id, conversion.inconclusive = task.remote_id, task.inconclusive or nil
  conversion.error, conversion.refund = task.state == 'failed' and task.error or nil, task.refund
  conversion.warnings = task.state == 'succeeded' and task.error and {task.error} or nil
  if task.try_again and (job.retries or 0) < FREE_RETRIES then
    -- The failure cost nothing.
    Payments.amend(conversion.payment, {failed = true, refund = 'submitted'})
    Flow.begin_again(job, conversion, task.error.code)
  else
    Flow.advance_all(conversion)
  end
end)
