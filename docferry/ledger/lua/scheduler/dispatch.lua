-- A dispatcher's regular look at one account. It also serves as the worker's heartbeat.
--
-- In:  account, worker = {id, host, pid, key, owner}, and watching: whether its last watch is under way.
-- Out: messages to send; a watch, of the kind reconcile, probe or watch, if one is due; and the seconds to sleep.
-- Uses: Accounts, Blockers, Constants, Copies, Epoch, Flow, Jobs, Leases, Lifecycle, Outbox, Progress, Slots, Tokens,
-- Uses: WakeUps, Watch

local PRESENCE, BATCH, HISTORY_STEP = 8000, 100, Constants.HISTORY_STEP

local account, worker = Accounts.open(args.account), args.worker

local function check_in()
  local known = account.workers[worker.id]
  if known and known.ends > now + PRESENCE - 2000 then return end
  if not known then
    -- Whoever starts a worker may well have mended the key, the credit or the base URL first.
    Blockers.lift(account.id, 'key_refused', 'key:' .. worker.key)
    Blockers.lift(account.id, 'service_unreachable')
    if Blockers.get(account.id, 'no_credit') then Blockers.set(account.id, 'no_credit', nil, now) end
    -- Until now, the want of a worker has explained any standstill.
    if not Accounts.has_workers(account) then Progress.made(account) end
  end
  worker.slots, worker.since, worker.ends = args.account.slots, lasts(known) and known.since or now, now + PRESENCE
  account.workers[worker.id], account.slots = worker, worker.slots
  for id, other in pairs(account.workers) do
    if lasts(other) then account.slots = math.min(account.slots, other.slots) else account.workers[id] = nil end
  end
  Blockers.forget_old(account.id)
end

local function sample_slots()
  local history, taken = under(account.id, 'history'), Tokens.taken(account)
  local last = taken > 0 and cjson.decode(call('LINDEX', history, 0) or '[0]')[1]
  if not last or math.floor(last / HISTORY_STEP) == math.floor(now / HISTORY_STEP) then return end
  call('LPUSH', history, cjson.encode({now, taken, Tokens.slots_in_use(account) - taken}))
  call('LTRIM', history, 0, 3600000 / HISTORY_STEP)
end

local function overdue(name)
  return call('ZRANGE', under(account.id, name), '-inf', now, 'BYSCORE', 'LIMIT', 0, BATCH)
end

local function enforce_deadlines()
  for _, id in ipairs(overdue('deadlines')) do
    call('ZREM', under(account.id, 'deadlines'), id)
    Lifecycle.stop(Jobs.listed(id))
  end
end

-- A message that only waits behind busy workers is left alone.
local function seems_lost(job, route)
  return job.queue ~= Leases.queue(job, route) or call('EXISTS', 'broker:' .. job.queue) == 0
    or tonumber(call('HGET', under(account.id, 'passed'), job.queue) or 0) > job.turn_at
end

-- Jobs that are being staged go last, and in their order, since the first to be uploaded takes a free slot.
local function due_jobs()
  local ids, tags = overdue('due'), {}
  for place, id in ipairs(ids) do
    tags[id] = tonumber(call('ZSCORE', under(account.id, 'window'), id)) or place - BATCH - 1
  end
  table.sort(ids, function(one, other) return tags[one] < tags[other] end)
  return ids
end

-- Returns the job's message, if one is to be sent.
local function look_at(job)
  if job.turn == 'leased' then
    Flow.lease_expired(job)
  elseif not Leases.may_run(job) then
    Flow.advance(job)
  elseif job.turn == 'sent' and not seems_lost(job, Leases.route(job, worker.key)) then
    Leases.look_again(job, Constants.RESEND_AFTER)
  elseif not job.turn and Leases.is_copy(job) then
    Leases.schedule(job, 'download')
  else
    return Leases.send(job, Leases.route(job, worker.key))
  end
end

local function take_messages()
  local messages = {}
  for _, id in ipairs(due_jobs()) do
    -- An earlier job of this round may have moved it on.
    messages[#messages + 1] = Leases.is_due(Jobs.listed(id)) and look_at(Jobs.listed(id)) or nil
  end
  local copy, others = Copies.first(account), #messages
  while copy and #messages - others < Copies.room(account, Leases.route(copy, worker.key)) do
    table.insert(messages, Leases.send(copy, Leases.route(copy, worker.key)))
    copy = Copies.first(account)
  end
  return messages
end

local function has_work()
  for _, status in ipairs(Constants.STATUSES) do
    if not Constants.FINISHED[status] and call('EXISTS', under(account.id, 'jobs:' .. status)) == 1 then return true end
  end
  return call('EXISTS', Outbox.queue('refund:' .. account.id)) == 1
end

-- The next watch and its time. A worker whose key was refused does nothing but probe with it.
local function next_watch()
  local refusal, failure = Accounts.refusal_of(account, worker.key), Blockers.get(account.id, 'service_unreachable')
  local not_before = failure and failure.ends + Watch.FASTEST or 0
  if refusal then return 'probe', has_work() and math.max(refusal.ends, not_before) or math.huge end
  not_before = math.max(not_before, account.duty and account.duty.ends or 0)
  local watch_at = math.max(account.watch_at or math.huge, not_before)
  if Accounts.is_reconciled(account) then return 'watch', watch_at end
  -- Watches take turns with reconciling, so that paid results are collected meanwhile.
  if account.last_duty == 'reconcile' and watch_at <= now then return 'watch', watch_at end
  -- A cursor is good for one key only.
  local survey = Watch.survey(account)
  local left_to_others = survey and survey.key ~= worker.key and Accounts.served_with(account, 'key', survey.key)
  return 'reconcile', has_work() and not left_to_others and not_before or math.huge
end

local function take_watch()
  local lease, ends = account.duty, now + Constants.LEASE
  if args.watching then
    if lease and lease.worker == worker.id and lease.ends < ends - 1000 then lease.ends = ends end
    return nil
  end
  local kind, at = next_watch()
  if at > now then return nil, at end
  local running = {}
  if kind ~= 'probe' then
    account.duty = {worker = worker.id, ends = ends, at = now}
    call('DEL', under(account.id, 'released'))
    for _, task in pairs(Watch.tasks(account)) do table.insert(running, task.remote_id) end
  end
  local current, survey = Epoch.current(), Watch.survey(account)
  return {
    kind = kind, at = now, epoch = current.id, running = running,
    survey = survey and survey.key == worker.key and survey or nil,
  }
end

local function soonest(name)
  return tonumber(call('ZRANGE', under(account.id, name), 0, 0, 'WITHSCORES')[2]) or math.huge
end

check_in()
sample_slots()
local reply, wake = {messages = {}}, now + 1000
if Accounts.is_reconciled(account) then
  enforce_deadlines()
  wake = math.min(wake, soonest('deadlines'))
end
Slots.fill(account)
Progress.review(account)
if Accounts.rate_limit(account) then
  wake = math.min(wake, Accounts.rate_limit(account).ends)
else
  if not Accounts.refusal_of(account, worker.key) then
    reply.messages = take_messages()
    wake = math.min(wake, soonest('due'))
  end
  local watch, watch_at = take_watch()
  reply.watch, wake = watch, math.min(wake, watch_at or wake)
end
-- This dispatcher knows when to come back, so the others need no wake-up.
WakeUps.set('dispatcher', 'watch', nil)
reply.sleep = math.max(wake - now, 0) / 1000
return reply
