-- Moves applications' `convert` tasks on: one message claims a task's end, the task has ended, or it is revoked.
--
-- In:  action (claim, ended or revoke), ids. For a claim: claimant, a random name, and whether the job `succeeded`.
--      For an end: the job, and whether the task `resumes` if a retry of that succeeds.
-- Out: for a claim, a list with one of: claimed, revoked (and claimed), taken (by another, for now) or ended.
-- Uses: Accounts, Canvas, Jobs, Lifecycle, Outbox, Records, Slots

local CLAIM = 120000

local actions = {}

local function leave(job, task_id)
  Canvas.release(job, function(id) return id == task_id end)
end

function actions.claim(task)
  if task.ended or (task.failed and not args.succeeded) then return 'ended' end
  if lasts(task.claim) and task.claim.by ~= args.claimant then
    -- Its time runs only from now, since its holder may have been waiting for the broker or for Redis.
    task.claim.ends = task.claim.ends or now + CLAIM
    return 'taken'
  end
  task.claim = {by = args.claimant}
  return task.revoked and 'revoked' or 'claimed'
end

function actions.ended(task, id)
  task.claim, task.job = nil, task.job or args.job
  local job = task.job and Jobs.get(task.job)
  task.failed = job and args.resumes or nil
  if task.failed then return end
  task.ended = now
  if not job then return end
  leave(job, id)
  if job.error and not task.revoked then Jobs.set_warnings(job, {problem('workflow_ended')}) end
end

-- A task that isn't known may be about to submit its job.
function actions.revoke(task, id)
  if task.ended or task.revoked then return end
  task.revoked = true
  local job, callback = task.job and Jobs.get(task.job), task.callback
  if not job then return end
  leave(job, id)
  if Jobs.is_finished(job) then return end
  if not job.tasks and job.status ~= 'downloading' then
    Lifecycle.cancel(job, problem('revoked'))
    Slots.fill(Accounts.get(job.account))
  end
  -- Celery tells a chord of a revoked task only when it discards the task's message.
  Outbox.announce_job(job, nil, {callback})
end

local verdicts = {}
for _, id in ipairs(args.ids) do
  local task = Canvas.open(id)
  verdicts[#verdicts + 1] = actions[args.action](task, id)
  if not task.callback then Records.retire('canvas:' .. id) end
end
return verdicts
