-- The token bucket, and the window of jobs that are uploaded ahead of it.

local STAGED_PER_SCRIPT = 200

function Slots.held(conversion)
  return call('SISMEMBER', under(conversion.account, 'tokens'), conversion.id) == 1
end

function Slots.taken(account)
  return call('SCARD', under(account.id, 'tokens'))
end

function Slots.release(conversion)
  if call('SREM', under(conversion.account, 'tokens'), conversion.id) == 1 and conversion.ended then
    -- A list that was read a moment ago may still show the task, which must not pass for a stranger's.
    call('SADD', under(conversion.account, 'released'), conversion.remote_id or '')
  end
end

-- A task that turned out to be running takes its token, and no longer counts as someone else's.
function Slots.adopt(conversion)
  local account = Accounts.get(conversion.account)
  if Slots.held(conversion) or Slots.taken(account) >= account.slots then return end
  call('SADD', under(account.id, 'tokens'), conversion.id)
  account.foreign[conversion.remote_id] = nil
end

-- The vendor refused a launch for want of a slot. None follows until the watcher has seen how many it allows.
function Slots.note_full(account)
  local refusals = account.full and account.full.refusals or 0
  if not lasts(account.full) then refusals = refusals + 1 end
  account.full = {at = now, refusals = refusals, ends = now + backoff(refusals, 4000, 300000)}
  Watch.plan(account)
end

function Slots.in_use(account)
  local used = Slots.taken(account)
  for _ in pairs(account.foreign) do used = used + 1 end
  return used
end

local function free_slots(account)
  local allowed = lasts(account.full) and (account.full.allowed or 0) or account.slots
  return math.min(allowed, account.slots) - Slots.in_use(account)
end

local function grant_tokens(account)
  while free_slots(account) > 0 do
    local id = call('ZRANGE', under(account.id, 'ready'), 0, 0)[1]
    if not id then return end
    local job = Jobs.get(id)
    if not Flow.may_launch(job) then
      Flow.steer(job)
    elseif not Stores.have_room(account) then
      return
    else
      Flow.withdraw(job)
      call('SADD', under(account.id, 'tokens'), job.conversion)
      Turns.schedule(job, 'launch')
    end
  end
end

-- Each priority counts only itself and those above, so that an urgent job is staged beyond a full window.
local function stage_jobs(account)
  if (account.stage_after or 0) > now then return end
  for _ = 1, STAGED_PER_SCRIPT do
    local job = Queue.head(account)
    if not job then return end
    local ahead = call('ZCOUNT', under(account.id, 'window'), '-inf', job.priority)
    if ahead + Slots.taken(account) >= 2 * account.slots then return end
    Flow.steer(job)
  end
  ring('backlog', now)
end

-- Puts to work whatever the script has set free.
function Slots.fill(account)
  if Accounts.may_spend(account) then
    stage_jobs(account)
    grant_tokens(account)
  end
  Watch.hasten(account)
end
