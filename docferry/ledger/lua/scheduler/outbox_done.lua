-- Records one attempt at an outbox item. Webhooks and callbacks stay, with their log, as long as their subject does.
--
-- In:  id; leased, as it was taken; state (delivered, failed or pending); delay, if pending; attempt, for the log.
-- Out: nothing.
-- Uses: Jobs, Outbox, Payments, Records, WakeUps

local LOG_LENGTH = 100

local item = Outbox.get(args.id)
if not item or item.leased ~= args.leased then return end
item.leased, item.attempts, item.log = nil, item.attempts + 1, item.log or {}
args.attempt.at = now
WakeUps.set('outbox', item.id, now)
if #item.log >= LOG_LENGTH then table.remove(item.log, 1) end
table.insert(item.log, args.attempt)
local is_delivery = Outbox.DELIVERIES[item.kind]
if is_delivery then call(args.state == 'pending' and 'SADD' or 'SREM', 'failing_receivers', item.line) end
if args.state == 'pending' then return Outbox.schedule(item, now + args.delay) end

Outbox.settle(item, args.state)
if item.kind == 'refund' then
  local job, refund = Jobs.get(item.subject), args.state == 'delivered' and 'submitted' or 'refused'
  Payments.amend(item.payment, {refund = refund})
  if job then
    job.refund = refund
    Jobs.note(job, 'refund_' .. refund)
  end
end
local subject = is_delivery and Records.get(item.event .. ':' .. item.subject)
if not (subject and set_of(subject.deliveries)[item.id]) then Outbox.delete(item.id) end
