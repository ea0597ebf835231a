-- Work that is owed beside the five steps. It is stored by the script that causes it, so no crash can lose it.
-- Uses: Epoch, Records, WakeUps

function Outbox.get(id)
  return Records.get('errand:' .. id)
end

function Outbox.delete(id)
  Records.delete('errand:' .. id)
end

function Outbox.queue(name)
  return 'errands:' .. name
end

function Outbox.schedule(item, at)
  item.state = 'pending'
  call('ZADD', Outbox.queue(item.line), at, item.id)
  WakeUps.set('outbox', item.id, at)
end

local function add(kind, item)
  item.kind, item.line, item.created, item.attempts = kind, item.line or kind, now, 0
  item.id = 'evt_' .. redis.sha1hex(Epoch.current().id .. call('INCR', 'sequence')):sub(1, 24)
  Outbox.schedule(Records.put('errand:' .. item.id, item), now)
  return item.id
end

-- A webhook carries its subject as it was at that moment, whatever a retry does to it later.
function Outbox.add_webhook(subject, event, url, snapshot)
  local id = add('webhook', {event = event, subject = subject.id, target = url, snapshot = cjson.encode(snapshot)})
  subject.deliveries = with(subject.deliveries, id)
end

function Outbox.announce_job(job, webhooks, callbacks)
  for _, url in ipairs(webhooks or {}) do Outbox.add_webhook(job, 'job', url, job) end
  for _, callback in ipairs(callbacks or {}) do add('callback', {subject = job.id, target = callback}) end
end

function Outbox.ask_refund(job, conversion)
  local queue = 'refund:' .. job.account
  add('refund', {line = queue, subject = job.id, target = conversion.remote_id, payment = conversion.payment})
end

function Outbox.delete_source(job)
  if not job.stored then return end
  add('delete', {subject = job.id, target = job.source})
  job.stored = nil
end

function Outbox.delete_temporary_out(job)
  if not job.temporary_out then return end
  add('delete', {subject = job.id, target = job.temporary_receipt})
  if call('HINCRBY', 'temporary', job.temporary_out, -1) > 0 then return end
  call('HDEL', 'temporary', job.temporary_out)
  add('delete', {subject = job.id, target = job.temporary_out, tree = true})
end
