-- Keeps the slots busy: uploads jobs ahead, and gives each free token to the next that is ready.
-- Uses: Accounts, Breaker, Conversions, Flow, Jobs, Leases, Queue, Shares, Stores, Tenants, Timings, Tokens, WakeUps,
-- Uses: Watch

local STAGED_PER_SCRIPT = 200

local function free_slots(account)
  local allowed = lasts(account.full) and (account.full.allowed or 0) or account.slots
  return math.min(allowed, account.slots) - Tokens.slots_in_use(account)
end

local function grant_tokens(account)
  while free_slots(account) > 0 do
    Shares.close_gaps()
    local id = call('ZRANGE', under(account.id, 'ready'), 0, 0)[1]
    if not id then return end
    local job = Jobs.get(id)
    if not Jobs.may_launch(job) or not (Tenants.may_launch(job) or Conversions.in_doubt_for(job)) then
      Flow.advance(job)
    elseif not Stores.have_room(account) or Breaker.holds_back(account) then
      return
    else
      Queue.charge(job)
      Flow.withdraw(job)
      call('SADD', under(account.id, 'tokens'), job.conversion)
      Leases.schedule(job, 'launch')
    end
  end
end

-- The job that is furthest back in a crowded window returns to the queue. Its upload is kept.
local function trim_window(account)
  local excess = call('ZRANGE', under(account.id, 'window'), 4 * account.slots, -1)
  local last = excess[1] and Jobs.get(excess[#excess])
  if not last or not Jobs.is_staged(last) then return end
  Flow.withdraw(last)
  Flow.requeue(last)
end

-- An unlaunched task expires, so behind very long books nothing is uploaded until its turn may be near.
local function is_too_early(account, ahead)
  local pace = account.upload_life and Timings.quickest(account)
  if not pace then return false end
  local sizes = {}
  for place, id in ipairs(ahead) do sizes[place] = Shares.weight(Jobs.get(id)) end
  return Timings.wait(Timings.busy_for(account, pace), pace, sizes, 0) > account.upload_life / 2
end

-- Only the jobs that would go before it count, so a job that should go next is uploaded even into a full window.
-- Short jobs can end faster than the next is uploaded. More are uploaded if a long one would otherwise take the slot.
local function is_enough(account, ahead)
  if #ahead + Tokens.taken(account) < 2 * account.slots then return false end
  local passed = #ahead < 3 * account.slots and call('ZRANGE', under(account.id, 'window'), #ahead, #ahead)[1]
  if not passed then return true end
  local pages = Shares.weight(Jobs.get(passed))
  for _, id in ipairs(ahead) do
    pages = pages - Shares.weight(Jobs.get(id))
    if pages <= 0 then return true end
  end
  return false
end

local function stage_jobs(account)
  if (account.stage_after or 0) > now then return end
  Shares.review_caps(account)
  for _ = 1, STAGED_PER_SCRIPT do
    Shares.close_gaps()
    local job, tag = Queue.head(account)
    if not job then return end
    local ahead = call('ZRANGE', under(account.id, 'window'), '-inf', tag, 'BYSCORE')
    if is_enough(account, ahead) or is_too_early(account, ahead) then return end
    Queue.rank(job)
    Flow.advance(job)
    trim_window(account)
  end
  WakeUps.set('dispatcher', 'backlog', now)
end

-- Puts to work whatever the script has set free.
function Slots.fill(account)
  if Accounts.may_spend(account) then
    stage_jobs(account)
    grant_tokens(account)
  end
  Shares.close_gaps()
  Watch.hasten(account)
end
