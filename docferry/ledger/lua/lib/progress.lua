-- Whether work advances. This knows no causes, so it also catches those that nobody has thought of.
--
-- An account's `quiet_since` is when something last should have moved and didn't. A job's `moved` is when its step
-- became due or last got further. model/status.py decides how long is too long.
-- Uses: Accounts, Constants, Jobs, Queue, Tokens

local WATCH_IS_LATE, JOBS_READ = 5000, 50

local function count(account, status)
  return call('ZCARD', under(account.id, 'jobs:' .. status))
end

-- All is well without any change while the service works and is watched, and nothing else waits but for a slot.
local function may_rest(account)
  local unlaunched = count(account, 'staging') + count(account, 'ready') > 0
  if count(account, 'downloading') > 0 then return false end
  if count(account, 'running') == 0 then return not unlaunched and count(account, 'queued') == 0 end
  if not Accounts.is_reconciled(account) or (account.watch_at or now) < now - WATCH_IS_LATE then return false end
  return Tokens.slots_in_use(account) >= account.slots or not (unlaunched or Queue.head(account))
end

function Progress.review(account)
  account.quiet_since = not may_rest(account) and (account.quiet_since or now) or nil
end

-- A worker is at work on the job's step, so whatever waits for the same pool of processes is being served.
function Progress.working(job, account)
  account.served = account.served or {}
  job.moved, account.served[Constants.POOL_OF[job.step]] = now, now
end

function Progress.made(account)
  account.quiet_since = nil
end

function Progress.restart(account)
  account.quiet_since, account.served = nil, {start = now}
end

-- Among the oldest jobs of each status, the one whose step has stood still for longest, and since when.
function Progress.slowest(account)
  local served, slowest = account.served or {}, nil
  for _, status in ipairs({'staging', 'ready', 'running', 'downloading'}) do
    for _, id in ipairs(call('ZRANGE', under(account.id, 'jobs:' .. status), 0, JOBS_READ - 1)) do
      local job = Jobs.get(id)
      local pool_served = job.turn == 'sent' and served[Constants.POOL_OF[job.step]] or 0
      local since = job.moved and math.max(job.moved, served.start or 0, pool_served)
      if since and (not slowest or since < slowest.since) then slowest = {job = job, since = since} end
    end
  end
  return slowest
end
