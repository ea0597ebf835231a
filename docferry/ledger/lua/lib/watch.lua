-- When the running list is next read: rarely while nothing can be near its end, densely when something is.
-- Uses: Accounts, Blockers, Conversions, Epoch, Jobs, Leases, Timings, Waiting, WakeUps

-- A little over half a second, so that jitter on the way never puts three requests into one second.
local FASTEST, SLOWEST = 510, 10000
Watch.FASTEST = FASTEST
local SAMPLES, FIRST_OBSERVED = 24, 10000

function Watch.add(job, conversion)
  conversion.launched = conversion.launched or now
  local task = {remote_id = conversion.remote_id, since = conversion.launched, pages = job.pages}
  call('HSET', under(job.account, 'running'), job.id, cjson.encode(task))
  Accounts.get(job.account).replan = true
end

function Watch.remove(job)
  call('HDEL', under(job.account, 'running'), job.id)
  Accounts.get(job.account).replan = true
end

function Watch.tasks(account)
  local tasks, flat = {}, call('HGETALL', under(account.id, 'running'))
  for index = 1, #flat, 2 do tasks[flat[index]] = cjson.decode(flat[index + 1]) end
  return tasks
end

-- Whether the watch that the caller was given is still its own.
function Watch.is_callers(account)
  return account.duty ~= nil and account.duty.worker == args.worker and account.duty.at == args.watch.at
end

-- How far reconciling has read the lists. What was read in an earlier epoch is worth nothing.
function Watch.survey(account)
  local survey, epoch = account.survey, Epoch.unbroken()
  return survey and epoch and survey.epoch == epoch.id and survey or nil
end

-- Returns whether the poll was brought forward. Each one that finds the task still running slows the next.
function Watch.poll_soon(job)
  if job.turn ~= 'watched' then return false end
  local conversion = Conversions.of(job)
  Leases.schedule(job, 'poll', conversion.early_polls and backoff(conversion.early_polls, 250, 10000))
  conversion.early_polls = (conversion.early_polls or 0) + 1
  return true
end

-- The running tasks to ask for their progress, by job: never a short one, and each less often as it goes on.
function Watch.to_observe(account)
  local due = {}
  for id, task in pairs(Watch.tasks(account)) do
    local age = now - task.since
    local conversion = age >= FIRST_OBSERVED and task.pages > 1 and Conversions.of(Jobs.listed(id))
    if conversion and now - (conversion.observed or 0) >= math.min(math.max(age / 2, 2 * FIRST_OBSERVED), 60000) then
      conversion.observed, due[id] = now, task.remote_id
    end
  end
  return due
end

function Watch.learn(account, task, ended)
  call('LPUSH', under(account.id, 'samples'), math.max(ended - task.since, 0) / math.max(task.pages, 1))
  call('LTRIM', under(account.id, 'samples'), 0, SAMPLES - 1)
end

local function next_look(task, last_look, pace, awaited)
  local last = math.max(last_look, task.since)
  local earliest_end = (pace or 0) * task.pages
  local age = last - task.since
  local gap = (not awaited and 0.08 or pace and 0.015 or 0.05) * age
  -- While the pace holds, the end is near, and closer looks are few: 1.3 s apart after 4 minutes, 5 s after an hour.
  if awaited and age < 1.6 * earliest_end then gap = math.min(gap, math.sqrt(7 * age)) end
  local dense = math.min(math.max(FASTEST, gap), SLOWEST)
  local sparse = math.max(2000, earliest_end / 3)
  return math.min(math.max(task.since + earliest_end, last + dense), last + math.max(sparse, dense))
end

local function slot_awaited(account)
  return call('EXISTS', under(account.id, 'ready')) == 1 and Waiting.may_spend(account)
end

function Watch.plan(account)
  local awaited, pace, at = slot_awaited(account), Timings.quickest(account), math.huge
  for _, task in pairs(Watch.tasks(account)) do
    at = math.min(at, next_look(task, account.watched_at, pace, awaited))
  end
  local refusal = Blockers.get(account.id, 'slots_refused')
  if refusal and not refusal.allows then
    at = now
  elseif awaited and next(account.foreign) then
    at = math.min(at, account.watched_at + 2 * FASTEST)
  end
  account.awaited, account.replan = awaited, nil
  account.watch_at = at < math.huge and math.floor(math.max(at, account.watched_at + FASTEST)) or nil
  WakeUps.set('dispatcher', 'watch', account.watch_at)
end

-- Plans again if a task has begun or ended, or jobs have begun or ceased to wait for a slot.
function Watch.hasten(account)
  if account.replan or account.awaited ~= slot_awaited(account) then Watch.plan(account) end
end
