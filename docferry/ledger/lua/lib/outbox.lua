-- Work that is owed beside the five steps. It is stored by the script that causes it, so no crash can lose it.
-- Uses: Brokers, Epoch, Indexes, Records, WakeUps

-- A submit can be repeated without end, so a job remembers only so many of its callbacks and finished deliveries.
local REMEMBERED = 20

-- The kinds that go to a caller's receiver. Each receiver has a queue of its own, and each item stays in the log.
Outbox.DELIVERIES = set_of({'webhook', 'callback'})

function Outbox.get(id)
  return Records.get('errand:' .. id)
end

function Outbox.queue(name)
  return 'errands:' .. name
end

function Outbox.receivers(kind)
  return 'receivers:' .. kind
end

-- The name of the index of an account's items of one kind that are `pending`, or have `failed`.
function Outbox.listed(account_id, kind, state)
  return under(account_id, kind .. 's:' .. state)
end

-- Puts a receiver behind those that are due already, or forgets it if it is owed nothing.
function Outbox.review_receiver(kind, line)
  local due = call('ZRANGE', Outbox.queue(line), 0, 0, 'WITHSCORES')[2]
  if due then return call('ZADD', Outbox.receivers(kind), math.max(tonumber(due), now), line) end
  call('ZREM', Outbox.receivers(kind), line)
  call('SREM', 'failing_receivers', line)
end

-- `state` is nil for an item that is being deleted.
local function set_state(item, state)
  if state ~= 'pending' then call('ZREM', Outbox.queue(item.line), item.id) end
  if Outbox.DELIVERIES[item.kind] then Outbox.review_receiver(item.kind, item.line) end
  if item.account then
    local function listed(name) return Outbox.listed(item.account, item.kind, name) end
    if item.state and item.state ~= state then call('ZREM', listed(item.state), item.id) end
    if state and state ~= 'delivered' then call('ZADD', listed(state), 'NX', now, item.id) end
  end
  item.state = state
end

function Outbox.schedule(item, at)
  call('ZADD', Outbox.queue(item.line), at, item.id)
  set_state(item, 'pending')
  WakeUps.set('outbox', item.id, at)
end

Outbox.settle = set_state

function Outbox.delete(id)
  local item = Outbox.get(id)
  set_state(item, nil)
  if item.kind == 'callback' then Brokers.release(Brokers.of(item.target), 'errand:' .. id) end
  Indexes.remove_record(item.tenant_id, 'errand:' .. id)
  Records.delete('errand:' .. id)
end

-- For a job or a batch whose record is dropped. What is still owed is deleted once it has been sent.
function Outbox.drop_subject(name, subject)
  for _, id in ipairs(subject.deliveries or {}) do
    local item = Outbox.get(id)
    if item and item.state == 'pending' then
      item.tenant_id = subject.tenant_id
      Indexes.add_record(item.tenant_id, 'errand:' .. id)
    elseif item then
      Outbox.delete(id)
    end
  end
  for _, broker in ipairs(subject.brokers or {}) do Brokers.release(broker, name) end
end

-- A receiver is a broker, or a webhook's host and port.
function Outbox.line_of(kind, target)
  if kind == 'callback' then return 'callback:' .. Brokers.of(target) end
  local host = target:match('^[^/]*//([^/?#]*)'):match('[^@]*$')
  return 'webhook:' .. redis.sha1hex(host:lower()):sub(1, 16)
end

local function add(kind, item)
  item.kind, item.line, item.created, item.attempts = kind, item.line or kind, now, 0
  item.id = 'evt_' .. redis.sha1hex(Epoch.current().id .. call('INCR', 'sequence')):sub(1, 24)
  Outbox.schedule(Records.put('errand:' .. item.id, item), now)
  return item.id
end

local function add_delivery(kind, subject, item)
  item.subject, item.account, item.line = subject.id, subject.account, Outbox.line_of(kind, item.target)
  item.trace = subject.trace
  subject.deliveries = with(subject.deliveries, add(kind, item))
end

-- A webhook carries its subject as it was at that moment, whatever a retry does to it later.
function Outbox.add_webhook(subject, event, url, snapshot)
  add_delivery('webhook', subject, {event = event, target = url, snapshot = cjson.encode(snapshot)})
end

-- A callback says only which job has ended, so one that is still owed need not be owed twice.
local function add_callback(job, callback)
  local ids = job.deliveries or {}
  for index = math.max(#ids - REMEMBERED, 0) + 1, #ids do
    local item = Outbox.get(ids[index])
    local waits = item.state == 'pending' and not item.leased
    if waits and item.target == callback and item.ending == job.status then return end
  end
  add_delivery('callback', job, {event = 'job', target = callback, ending = job.status})
  Brokers.hold(Brokers.of(callback), 'errand:' .. job.deliveries[#job.deliveries])
end

local function forget_old_callbacks(job)
  while #(job.callbacks or {}) > REMEMBERED do table.remove(job.callbacks, 1) end
  for index = #(job.deliveries or {}) - REMEMBERED, 1, -1 do
    local item = Outbox.get(job.deliveries[index])
    if item.kind == 'callback' and item.state == 'delivered' then Outbox.delete(table.remove(job.deliveries, index)) end
  end
end

function Outbox.announce_job(job, webhooks, callbacks)
  for _, url in ipairs(webhooks or {}) do Outbox.add_webhook(job, 'job', url, job) end
  for _, callback in ipairs(callbacks or {}) do add_callback(job, callback) end
  forget_old_callbacks(job)
end

function Outbox.ask_refund(job, conversion)
  add('refund', {
    line = 'refund:' .. job.account, account = job.account, subject = job.whole or job.id,
    target = conversion.remote_id, payment = conversion.payment,
  })
end

local function add_deletion(job, target, tree)
  add('delete', {account = job.account, subject = job.id, target = target, tree = tree})
end

function Outbox.delete_source(job)
  if not job.stored then return end
  add_deletion(job, job.source)
  job.stored = nil
end

function Outbox.delete_temporary_out(job)
  if not job.temporary_out then return end
  if job.temporary_receipt then add_deletion(job, job.temporary_receipt) end
  if call('HINCRBY', 'temporary', job.temporary_out, -1) > 0 then return end
  call('HDEL', 'temporary', job.temporary_out)
  add_deletion(job, job.temporary_out, true)
end
