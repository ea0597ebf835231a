-- Leases due outbox items, and renews the leases of those under way.
--
-- In:  room = {kind, or a refund's queue -> how many the caller can take}; busy: ids of the items that it is running.
-- Out: the items taken, and how long the caller may sleep.
-- Uses: Accounts, Constants, Outbox

local PER_RECEIVER = 8

local running, taken, wake = {}, {}, now + 1000
for _, id in ipairs(args.busy) do
  local item = Outbox.get(id)
  if item and item.leased then
    call('ZADD', Outbox.queue(item.line), 'XX', now + Constants.LEASE, id)
    running[item.line] = (running[item.line] or 0) + 1
  end
end

local function take(line, most)
  local name = Outbox.queue(line)
  local ids = call('ZRANGE', name, '-inf', now, 'BYSCORE', 'LIMIT', 0, math.max(most, 0))
  for _, id in ipairs(ids) do
    local item = Outbox.get(id)
    item.leased = now
    call('ZADD', name, now + Constants.LEASE, id)
    table.insert(taken, item)
  end
  return #ids
end

local function wake_for_next(name)
  local due = call('ZRANGE', name, now + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
  wake = math.min(wake, tonumber(due) or wake)
end

-- Receivers go in turn, and one that failed its last attempt gets one at a time, so none can use up the room.
local function take_in_turn(kind, room)
  local receivers = Outbox.receivers(kind)
  for _, line in ipairs(call('ZRANGE', receivers, '-inf', now, 'BYSCORE', 'LIMIT', 0, room + #args.busy)) do
    if room == 0 then return end
    local share = call('SISMEMBER', 'failing_receivers', line) == 1 and 1 or PER_RECEIVER
    room = room - take(line, math.min(room, share - (running[line] or 0)))
    Outbox.review_receiver(kind, line)
  end
  wake_for_next(receivers)
end

for queue, room in pairs(args.room) do
  local account = Accounts.get(queue:match('^refund:(.*)') or '')
  if Outbox.DELIVERIES[queue] then
    take_in_turn(queue, room)
  elseif not (account and Accounts.rate_limit(account)) then
    take(queue, room)
    wake_for_next(Outbox.queue(queue))
  end
end
return {items = taken, sleep = wake - now}
