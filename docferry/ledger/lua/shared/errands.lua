-- Work that is owed beside the five steps. It is stored by the script that causes it, so no crash can lose it.

function Errands.get(id)
  return Records.get('errand:' .. id)
end

function Errands.schedule(errand, at)
  errand.state = 'pending'
  call('ZADD', 'errands:' .. errand.line, at, errand.id)
  ring(errand.id, at)
end

local function add(kind, errand)
  errand.kind, errand.line, errand.created, errand.attempts = kind, errand.line or kind, now, 0
  errand.id = 'evt_' .. redis.sha1hex(Accounts.epoch().id .. call('INCR', 'sequence')):sub(1, 24)
  Errands.schedule(Records.put('errand:' .. errand.id, errand), now)
  return errand.id
end

-- A webhook carries its subject as it was at that moment, whatever a retry does to it later.
local function add_webhook(subject, event, url, snapshot)
  local id = add('webhook', {event = event, subject = subject.id, target = url, snapshot = snapshot})
  subject.deliveries = with(subject.deliveries, id)
end

function Errands.announce_job(job, webhooks, callbacks)
  for _, url in ipairs(webhooks or {}) do add_webhook(job, 'job', url, cjson.encode(job)) end
  for _, callback in ipairs(callbacks or {}) do add('callback', {subject = job.id, target = callback}) end
end

function Errands.announce_batch(batch)
  if batch.webhook then add_webhook(batch, 'batch', batch.webhook, cjson.encode(Batches.progress(batch))) end
end

function Errands.ask_refund(job, conversion)
  if conversion.refund_asked then return end
  conversion.refund_asked, job.refund = true, conversion.refund
  Payments.amend(conversion.payment, {failed = true, refund = conversion.refund})
  if conversion.refund == 'available' then
    add('refund', {
      line = 'refund:' .. job.account, subject = job.id, target = conversion.remote_id, payment = conversion.payment,
    })
  end
end

function Errands.delete_source(job)
  if not job.stored then return end
  add('delete', {subject = job.id, target = job.source})
  job.stored = nil
end

function Errands.delete_temporary_out(job)
  if not job.temporary_out then return end
  add('delete', {subject = job.id, target = job.temporary_receipt})
  if call('HINCRBY', 'temporary', job.temporary_out, -1) > 0 then return end
  call('HDEL', 'temporary', job.temporary_out)
  add('delete', {subject = job.id, target = job.temporary_out, tree = true})
end
