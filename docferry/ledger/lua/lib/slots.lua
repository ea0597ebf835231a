-- Keeps the slots busy: uploads jobs ahead, and gives each free token to the next that is ready.
-- Uses: Flow, Jobs, Leases, Queue, Shares, Timings, Tokens, Waiting, WakeUps, Watch

local STAGED_PER_SCRIPT = 200

-- Returns whether the window may have room, or more jobs may be ready.
local function grant_tokens(account)
  local has_left = false
  for _ = 1, STAGED_PER_SCRIPT do
    if Tokens.slots_in_use(account) >= account.slots then return has_left end
    Shares.close_gaps()
    local id = call('ZRANGE', under(account.id, 'ready'), 0, 0)[1]
    local job = id and Jobs.listed(id)
    if job and not Waiting.may_launch(job) then
      Flow.advance(job)
      has_left = true
    elseif not job or Waiting.reason(job, 'token') then
      return has_left
    else
      Queue.charge(job)
      Flow.withdraw(job)
      call('SADD', under(account.id, 'tokens'), job.conversion)
      Leases.schedule(job, 'launch')
    end
  end
  return true
end

-- The job that is furthest back in a crowded window returns to the queue. Its upload is kept.
local function trim_window(account)
  local excess = call('ZRANGE', under(account.id, 'window'), 4 * account.slots, -1)
  local last = excess[1] and Jobs.listed(excess[#excess])
  if not last or not Jobs.is_staged(last) then return end
  Flow.withdraw(last)
  Flow.requeue(last)
end

-- An unlaunched task expires, so behind very long books nothing is uploaded until its turn may be near.
local function is_too_early(account, ahead)
  local pace = account.upload_life and Timings.quickest(account)
  if not pace then return false end
  local sizes = {}
  for place, id in ipairs(ahead) do sizes[place] = Shares.weight(Jobs.listed(id)) end
  return Timings.wait(Timings.busy_for(account, pace), pace, sizes, 0) > account.upload_life / 2
end

-- Only the jobs that would go before it count, so a job that should go next is uploaded even into a full window.
-- Short jobs can end faster than the next is uploaded. More are uploaded if a long one would otherwise take the slot.
local function is_enough(account, ahead)
  if #ahead + Tokens.taken(account) < 2 * account.slots then return false end
  local passed = #ahead < 3 * account.slots and call('ZRANGE', under(account.id, 'window'), #ahead, #ahead)[1]
  if not passed then return true end
  local pages = Shares.weight(Jobs.listed(passed))
  for _, id in ipairs(ahead) do
    pages = pages - Shares.weight(Jobs.listed(id))
    if pages <= 0 then return true end
  end
  return false
end

local function stage_jobs(account)
  Queue.review_parked(account)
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
  if Waiting.may_spend(account) then
    stage_jobs(account)
    if grant_tokens(account) then WakeUps.set('dispatcher', 'backlog', now) end
  end
  Shares.close_gaps()
  Watch.hasten(account)
end
