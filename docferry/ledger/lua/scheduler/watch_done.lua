-- The end of a watch of any kind. Jobs whose tasks have left the running list go on to poll.
--
-- In:  account id, worker id, key, watch; then failure, or running = {remote id -> display name}, or neither if
--      reconciling has only made way for a watch.
-- Out: the tasks to ask for their progress, by job.
-- Uses: Accounts, Blockers, Conversions, Epoch, Jobs, Slots, Tokens, WakeUps, Watch

local account, watch = Accounts.get(args.account), args.watch
if not account then return end
local is_ours = Watch.is_callers(account)
if is_ours then account.duty, account.last_duty = nil, watch.kind end
WakeUps.set('dispatcher', 'watch done', now)

if args.failure then
  if not Blockers.note_refusal(account, args.key, args.failure) or args.failure.scope == 'credit' then
    Blockers.raise(account.id, 'service_unreachable', nil, args.failure.error)
  end
  return
end
Blockers.lift(account.id, 'key_refused', 'key:' .. args.key)
if not is_ours or watch.epoch ~= Epoch.current().id or not args.running then return end
if watch.kind == 'reconcile' then
  account.trusted, account.survey = watch.epoch, nil
  call('UNLINK', under(account.id, 'surveyed'))
end
-- A running list that works says nothing of the lists that reconciling waits for.
local reconciled = Accounts.is_reconciled(account)
if reconciled then Blockers.lift(account.id, 'service_unreachable') end

local ours = set_of(call('SMEMBERS', under(account.id, 'released')))
for _, id in ipairs(call('SMEMBERS', under(account.id, 'tokens'))) do
  ours[Conversions.listed(account.id, id).remote_id or ''] = true
end
local foreign, listed = {}, 0
for remote_id, name in pairs(args.running) do
  listed = listed + 1
  local known = account.foreign[remote_id]
  if not ours[remote_id] then foreign[remote_id] = {name = name, since = known and known.since or now} end
end
account.foreign = foreign

local refusal = Blockers.get(account.id, 'slots_refused')
if refusal and not refusal.allows and refusal.since <= watch.at then
  -- Fewer tasks than slots, and yet a refusal: the real cap is lower, or a stranger's task has just ended.
  refusal.allows = listed
  if listed >= account.slots then Blockers.lift(account.id, 'slots_refused') end
end

for id, task in pairs(Watch.tasks(account)) do
  local job = not args.running[task.remote_id] and task.since <= watch.at and Jobs.listed(id)
  -- Nobody knows when such a task will end, but the service doesn't count it as running.
  if job and job.trouble and job.trouble.code == 'unknown_status' then Tokens.release(Conversions.of(job)) end
  if job and Watch.poll_soon(job) and watch.kind == 'watch' and reconciled and Conversions.of(job).early_polls == 1 then
    Watch.learn(account, task, (math.max(account.watched_at, task.since) + watch.at) / 2)
  end
end
account.watched_at, account.replan = watch.at, true
Slots.fill(account)
return Watch.to_observe(account)
