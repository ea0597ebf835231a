-- The end of a watch of any kind. Jobs whose tasks have left the running list go on to poll.
--
-- In:  account id, worker id, key, watch; then either failure, or running = {remote id -> display name}.
-- Out: nothing.
-- Uses: AccountTrouble, Accounts, Conversions, Epoch, Jobs, Slots, WakeUps, Watch

local account, watch = Accounts.get(args.account), args.watch
if not account then return end
local is_ours = account.duty and account.duty.worker == args.worker and account.duty.at == watch.at
if is_ours then account.duty = nil end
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
if not is_ours or watch.epoch ~= Epoch.current().id then return end
account.duty_failures, account.duty_trouble, account.duty_after = nil, nil, nil
if watch.kind == 'reconcile' then account.trusted = watch.epoch end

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
  if job and Watch.poll_soon(job) and watch.kind == 'watch' and not job.early_polls then
    Watch.learn(account, task, (math.max(account.watched_at, task.since) + watch.at) / 2)
  end
end
account.watched_at, account.replan = watch.at, true
Slots.fill(account)
