-- A dispatcher's regular look at one account. It also serves as the worker's heartbeat.
--
-- In:  account, worker = {id, host, pid, key, owner}, and on_duty: whether its last duty is still under way.
-- Out: tickets to send; a duty (walk, probe or watch) if one is due; and how long it may sleep.

local PRESENCE, BATCH, HISTORY_STEP = 8000, 100, 15000

local account, worker = Accounts.open(args.account), args.worker

local function check_in()
  local known = account.workers[worker.id]
  if known and known.ends > now + PRESENCE - 2000 then return end
  if not known then
    -- Whoever starts a worker may well have mended the key or the credit first.
    if account.refused[worker.key] then account.refused[worker.key].ends = now end
    if account.no_credit then account.no_credit.ends = now end
    account.duty_after, account.duty_trouble, account.duty_failures = nil, nil, nil
  end
  worker.slots, worker.ends = args.account.slots, now + PRESENCE
  account.workers[worker.id], account.slots = worker, worker.slots
  local live_keys = {}
  for id, other in pairs(account.workers) do
    if lasts(other) then
      account.slots, live_keys[other.key] = math.min(account.slots, other.slots), true
    else
      account.workers[id] = nil
    end
  end
  for key in pairs(account.refused) do
    if not live_keys[key] then account.refused[key] = nil end
  end
end

local function sample_slots()
  local step, taken, used = math.floor(now / HISTORY_STEP), Slots.taken(account), Slots.in_use(account)
  if taken == 0 or account.sampled == step then return end
  account.sampled = step
  call('LPUSH', under(account.id, 'history'), cjson.encode({now, taken, used - taken}))
  call('LTRIM', under(account.id, 'history'), 0, 3600000 / HISTORY_STEP)
end

local function overdue(name)
  return call('ZRANGE', under(account.id, name), '-inf', now, 'BYSCORE', 'LIMIT', 0, BATCH)
end

local function enforce_deadlines()
  for _, id in ipairs(overdue('deadlines')) do
    call('ZREM', under(account.id, 'deadlines'), id)
    Jobs.stop(Jobs.get(id))
  end
end

-- A message that only waits behind busy workers is left alone.
local function seems_lost(job, route)
  return job.queue ~= Turns.queue(job, route) or call('EXISTS', 'broker:' .. job.queue) == 0
    or tonumber(call('HGET', under(account.id, 'passed'), job.queue) or 0) > job.sent
end

local function take_tickets()
  local tickets = {}
  for _, id in ipairs(overdue('due')) do
    local job = Jobs.get(id)
    local due = tonumber(call('ZSCORE', under(account.id, 'due'), id))
    if not due or due > now then
      -- An earlier job of this round has moved it on.
    elseif job.turn == 'leased' then
      Flow.lapse(job)
    elseif not Flow.may_run(job) then
      Flow.steer(job)
    elseif job.turn == 'sent' and not seems_lost(job, Turns.route(job, worker.key)) then
      Turns.look_again(job, now + RESEND_AFTER)
    else
      table.insert(tickets, Turns.send(job, Turns.route(job, worker.key)))
    end
  end
  return tickets
end

-- The next duty and its time. A worker whose key was refused does nothing but probe with it.
local function next_duty()
  local refused = account.refused[worker.key]
  if refused then return 'probe', Accounts.has_work(account) and refused.ends or math.huge end
  local not_before = math.max(account.duty_after or 0, account.duty and account.duty.ends or 0)
  if Accounts.trusted(account) then return 'watch', math.max(account.watch_at or math.huge, not_before) end
  return 'reconcile', Accounts.has_work(account) and not_before or math.huge
end

local function take_duty()
  local duty = account.duty
  if args.watching then
    if duty and duty.worker == worker.id and duty.ends < now + LEASE - 1000 then duty.ends = now + LEASE end
    return nil
  end
  local kind, at = next_duty()
  if at > now then return nil, at end
  local running = {}
  if kind ~= 'probe' then
    account.duty = {worker = worker.id, ends = now + LEASE, at = now}
    call('DEL', under(account.id, 'released'))
    for _, task in pairs(Watch.tasks(account)) do table.insert(running, task.remote_id) end
  end
  local current = Accounts.epoch()
  return {kind = kind, at = now, epoch = current.id, restarted = current.first > 1, running = running}
end

local function soonest(name)
  return tonumber(call('ZRANGE', under(account.id, name), 0, 0, 'WITHSCORES')[2]) or math.huge
end

check_in()
sample_slots()
local reply, wake = {tickets = {}}, now + 1000
if Accounts.trusted(account) then
  enforce_deadlines()
  wake = math.min(wake, soonest('deadlines'))
end
Slots.fill(account)
if lasts(account.held) then
  wake = math.min(wake, account.held.ends)
else
  if not account.refused[worker.key] then
    reply.tickets = take_tickets()
    wake = math.min(wake, soonest('due'))
  end
  local duty, duty_at = take_duty()
  reply.duty, wake = duty, math.min(wake, duty_at or wake)
end
-- This dispatcher knows when to come back, so the others need no bell.
ring('watch', nil)
reply.sleep = math.max(wake - now, 0)
return reply
