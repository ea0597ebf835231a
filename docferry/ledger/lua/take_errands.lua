-- Leases due errands, and renews the leases of those under way.
--
-- In:  lines = {line -> how many it can take}; busy: ids of the errands that the caller is running.
-- Out: the errands taken, and how long the caller may sleep.

for _, id in ipairs(args.busy) do
  local errand = Errands.get(id)
  if errand and errand.leased then call('ZADD', 'errands:' .. errand.line, 'XX', now + LEASE, id) end
end

local taken, wake = {}, now + 1000
for line, room in pairs(args.lines) do
  local name = 'errands:' .. line
  local account = Accounts.get(line:match('^refund:(.*)') or '')
  if not (account and lasts(account.held)) then
    for _, id in ipairs(call('ZRANGE', name, '-inf', now, 'BYSCORE', 'LIMIT', 0, room)) do
      local errand = Errands.get(id)
      errand.leased = now
      call('ZADD', name, now + LEASE, id)
      table.insert(taken, errand)
      room = room - 1
    end
    if room > 0 then wake = math.min(wake, tonumber(call('ZRANGE', name, 0, 0, 'WITHSCORES')[2]) or wake) end
  end
end
return {errands = taken, sleep = wake - now}
