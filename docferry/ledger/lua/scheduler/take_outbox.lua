-- Leases due outbox items, and renews the leases of those under way.
--
-- In:  queues = {queue -> how many it can take}; busy: ids of the items that the caller is running.
-- Out: the items taken, and how long the caller may sleep.
-- Uses: Accounts, Constants, Outbox

for _, id in ipairs(args.busy) do
  local item = Outbox.get(id)
  if item and item.leased then call('ZADD', Outbox.queue(item.line), 'XX', now + Constants.LEASE, id) end
end

local taken, wake = {}, now + 1000
for queue, room in pairs(args.queues) do
  local name, account = Outbox.queue(queue), Accounts.get(queue:match('^refund:(.*)') or '')
  if not (account and Accounts.is_rate_limited(account)) then
    for _, id in ipairs(call('ZRANGE', name, '-inf', now, 'BYSCORE', 'LIMIT', 0, room)) do
      local item = Outbox.get(id)
      item.leased, room = now, room - 1
      call('ZADD', name, now + Constants.LEASE, id)
      table.insert(taken, item)
    end
    if room > 0 then wake = math.min(wake, tonumber(call('ZRANGE', name, 0, 0, 'WITHSCORES')[2]) or wake) end
  end
end
return {items = taken, sleep = wake - now}
