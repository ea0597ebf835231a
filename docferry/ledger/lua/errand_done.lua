-- Records one attempt at an errand. Webhooks stay, with their log, as long as their subject does.
--
-- In:  id; leased, as it was taken; state (delivered, failed or pending); delay, if pending; attempt, for the log.

local LOG_LENGTH = 100

local errand = Errands.get(args.id)
if not errand or errand.leased ~= args.leased then return end
errand.leased, errand.attempts, errand.log = nil, errand.attempts + 1, errand.log or {}
args.attempt.at = now
ring(errand.id, now)
if #errand.log >= LOG_LENGTH then table.remove(errand.log, 1) end
table.insert(errand.log, args.attempt)
if args.state == 'pending' then return Errands.schedule(errand, now + args.delay) end

errand.state = args.state
call('ZREM', 'errands:' .. errand.line, errand.id)
if errand.kind == 'refund' then
  local job, refund = Jobs.get(errand.subject), args.state == 'delivered' and 'submitted' or 'refused'
  Payments.amend(errand.payment or (job and Conversions.of(job) or {}).payment, {refund = refund})
  if job then
    job.refund = refund
    Jobs.note(job, 'refund_' .. refund)
  end
end
if errand.kind ~= 'webhook' or not Records.get(errand.event .. ':' .. errand.subject) then
  Records.delete('errand:' .. errand.id)
end
