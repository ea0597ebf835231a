-- The service says that something happened to a task. That is only ever a reason to look sooner.
--
-- In:  account id, event id, remote_id.
-- Out: whether a poll was brought forward.
-- Uses: Accounts, Jobs, Watch

local REMEMBERED = 10000

local account = Accounts.get(args.account)
if not account then return false end
for id, task in pairs(Watch.tasks(account)) do
  if task.remote_id == args.remote_id then
    local job, events = Jobs.get(id), under(account.id, 'events')
    if call('ZADD', events, 'NX', now, args.event) == 0 then return false end
    call('ZREMRANGEBYRANK', events, 0, -REMEMBERED - 1)
    return Watch.poll_soon(job)
  end
end
return false
