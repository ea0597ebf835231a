-- Sends a webhook or a callback again under its first id, with a fresh count of attempts.
--
-- In:  id.
-- Out: the delivery, or false.
-- Uses: Outbox

local item = Outbox.get(args.id)
if not item or not Outbox.DELIVERIES[item.kind] then return false end
if not item.leased then
  item.attempts = 0
  Outbox.schedule(item, now)
end
return item
