-- The end of a watch of any kind. Jobs whose tasks have left the running list go on to poll.
--
-- In:  account id, worker id, key, watch; then failure, or running = {remote id -> display name}, or neither if
--      reconciling has only made way for a watch.
-- Out: nothing.
-- Uses: AccountTrouble, Accounts, Conversions, Epoch, Jobs, Slots, Tokens, WakeUps, Watch

local account, watch = Accounts.get(args.account), args.watch
if not account then return end
local is_ours = Watch.is_callers(account)
if is_ours then account.duty, account.last_duty = nil, watch.kind end
WakeUps.set('dispatcher', 'watch done', now)

if args.failure then
  if not AccountTrouble.note(account, args.key, args.failure) or args.failure.scope == 'credit' then
    account.duty_failures, account.duty_trouble = (account.duty_failures or 0) + 1, args.failure.error
    account.duty_after = now + Watch.FASTEST + backoff(account.duty_failures, 125, 15000)
    if account.refused[args.key] then account.refused[args.key].ends = account.duty_after end
  end
  return
end
account.refused[args.key] = nil
if not is_ours or watch.epoch ~= Epoch.current().id or not args.running then return end
if watch.kind == 'reconcile' then
  account.trusted, account.survey = watch.epoch, nil
  call('UNLINK', under(account.id, 'surveyed'))
end
-- A running list that works says nothing of the lists that reconciling waits for.
local reconciled = Accounts.is_reconciled(account)
if reconciled then Watch.clear_failures(account) end

local ours = set_of(call('SMEMBERS', under(account.id, 'released')))
for _, id in ipairs(call('SMEMBERS', under(account.id, 'tokens'))) do
  ours[Conversions.get(account.id, id).remote_id or ''] = true
end
local foreign, listed = {}, 0
for remote_id, name in pairs(args.running) do
  listed = listed + 1
  local known = account.foreign[remote_id]
  if not ours[remote_id] then foreign[remote_id] = {name = name, since = known and known.since or now} end
end
account.foreign = foreign

local full = account.full
if full and not full.allowed and full.at <= watch.at then
  -- Fewer tasks than slots, and yet a refusal: the real cap is lower, or a stranger's task has just ended.
  full.allowed = listed
  if listed >= account.slots then account.full = nil end
end

for id, task in pairs(Watch.tasks(account)) do
  local job = not args.running[task.remote_id] and task.since <= watch.at and Jobs.get(id)
  -- Nobody knows when such a task will end, but the service doesn't count it as running.
  if job and job.trouble and job.trouble.code == 'unknown_status' then Tokens.release(Conversions.of(job)) end
  if job and Watch.poll_soon(job) and watch.kind == 'watch' and reconciled and not job.early_polls then
    Watch.learn(account, task, (math.max(account.watched_at, task.since) + watch.at) / 2)
  end
end
account.watched_at, account.replan = watch.at, true
Slots.fill(account)
