-- How each index follows from the records. mend.lua takes every key through the passes below, one pass after another.
--
-- To add an index, name it in DERIVED and fill it in `index`. One that Queue.add or Flow.advance fills needs only the
-- name. A pass may meet a key twice.
-- Uses: Batches, Blockers, Constants, Conversions, Flow, Indexes, Jobs, Limits, Outbox, Parts, Queue, Records

local DERIVED = {
  'accounts', 'budgets', 'batches', 'idle_batches', 'places', 'temporary', 'payments', 'errands:.+', 'receivers:.+',
  'part_users', 'settled_parts', 'part:[^:]+:.+', 'metadata:.+', 'conversion_jobs:.+',
  'tenants', 'tenant:[^:]+:.+', 'holders:.+',
}
local DERIVED_FOR_ACCOUNT = {
  'jobs:.+', 'parts:.+', 'warning:.+', 'shares:.+', 'share:.+', 'parked', 'queue:.+', 'followers:.+', '%a+:pending',
  'window', 'ready', 'running', 'unsaved', 'due', 'copies', 'copy_turns', 'deadlines', 'troubled', 'blockers',
}
for _, name in ipairs(DERIVED_FOR_ACCOUNT) do table.insert(DERIVED, under('[^:]+', name)) end

local function is_dispensable(name)
  -- No record could rebuild a batch's own keys, so they go only if half a script left them without one.
  local batch_name = name:match('^(batch:[^:]+):')
  if batch_name then return not Records.get(batch_name) end
  for _, pattern in ipairs(DERIVED) do
    if name:find('^' .. pattern .. '$') then return true end
  end
  return false
end

local function has_left_queue(job)
  return job ~= nil and (job.status ~= 'queued' or job.turn == 'in_parts') and not Jobs.is_finished(job)
end

-- `expiry` is kept, since no record says when it was last used.
local function set_retired(name, retired)
  if retired then call('ZADD', 'expiry', 'NX', now, name) else Records.keep(name) end
end

-- The first pass deletes the indexes, and resets what one record counts of others.
local clear = {}

function clear.budget(budget)
  budget.real, budget.rehearsed = nil, nil
end

clear.tenant = clear.budget

function clear.conversion(conversion)
  conversion.jobs = 0
  if conversion.leader and not has_left_queue(Jobs.get(conversion.leader)) then conversion.leader = nil end
end

-- The second enters each record wherever it alone decides.
local index = {}

function index.account(account)
  call('SADD', 'accounts', account.id)
  -- No record says whether a launch in doubt has its token, so tokens are only taken from those that can't have one.
  for _, id in ipairs(call('SMEMBERS', under(account.id, 'tokens'))) do
    local conversion = Conversions.get(account.id, id)
    local may_run = conversion and (conversion.state == 'running' or Conversions.in_doubt(conversion))
    if not (may_run and conversion.leader) then call('SREM', under(account.id, 'tokens'), id) end
  end
  account.replan = true
end

function index.blocker(blocker)
  Blockers.set(blocker.account, blocker.code, blocker.scope, blocker.ends)
end

function index.budget(budget)
  if budget.pages then call('SADD', 'budgets', budget.name) end
end

function index.tenant(tenant)
  call('SADD', 'tenants', tenant.id)
end

function index.payment(payment, name)
  local conversion = Conversions.get(payment.account, payment.conversion)
  -- A script that was skipped at one restart and applied at the next has recorded a launch that is billed again.
  local same_task = conversion and payment.remote_id and payment.remote_id == conversion.remote_id
  local billed_again = same_task and (not conversion.billed or (conversion.payment or payment.id) ~= payment.id)
  if billed_again and payment.generation == conversion.generation then return Records.delete(name) end
  if Indexes.add_payment(payment) then Limits.count(payment, 1) end
end

function index.conversion(conversion, name)
  Indexes.add_record(conversion.tenant_id, name)
end

function index.errand(item, name)
  Indexes.add_record(item.tenant_id, name)
  if item.state == 'pending' then Outbox.schedule(item, item.leased and now + Constants.LEASE or now) end
end

function index.part(part)
  Parts.track(part)
end

function index.batch(batch, name)
  if call('ZADD', 'batches', batch.seq, batch.id) == 0 then return end
  Indexes.add_record(batch.tenant_id, name)
  for _, id in ipairs(Parts.ids_of(batch)) do Parts.hold(id) end
  if batch.ended then Batches.retire(batch) else Records.keep(name) end
  if batch.sealed then
    call('UNLINK', Batches.key(batch.id, 'seen'))
  else
    call('ZADD', 'idle_batches', now, batch.id)
  end
end

function index.job(job, name)
  if call('ZADD', Indexes.by_status(job, job.status), job.seq, job.id) == 0 then return end
  Indexes.add_job(job)
  if job.temporary_out then call('HINCRBY', 'temporary', job.temporary_out, 1) end
  set_retired(name, Jobs.is_finished(job))
  if Jobs.is_finished(job) then return end
  -- A job that is about to stop may have been displaced.
  if not job.whole then call(job.cancel and 'HSETNX' or 'HSET', 'places', job.place, job.id) end
  if job.trouble then call('ZADD', under(job.account, 'troubled'), now, job.id) end
  if job.may_pay and not job.whole then
    job.may_pay = nil
    Limits.hold(job)
  end
  if not has_left_queue(job) then return Queue.add(job) end
  Conversions.count_jobs(Conversions.open(job), 1)
  if job.cancel then call('ZADD', under(job.account, 'deadlines'), 0, job.id) end
end

-- The third sends each job that was under way wherever its conversion now leads. A step that was running starts again.
local resume = {}

function resume.job(job)
  if has_left_queue(job) then Flow.advance(job) end
end

function resume.conversion(conversion, name)
  -- The sweep has already decided to keep any other that is not in `expiry`.
  if conversion.jobs == 0 and (conversion.uploads_only or not conversion.paid_at) then set_retired(name, true) end
end

function resume.batch(batch)
  Batches.review(batch)
end

local PASSES = {clear, index, resume}
Mending.PASSES = #PASSES

-- Returns roughly how much work that was beside reading records, in the same measure.
function Mending.visit(pass, name)
  local kind = name:match('^([a-z]+):[^:]+$') or name:match('^(budget):') or name:match('^account:[^:]+:([a-z]+):')
  local visit = PASSES[pass][kind or '']
  local record = visit and Records.get(name)
  if record then visit(record, name) end
  if pass == 1 and is_dispensable(name) then call('UNLINK', name) end
  return record and kind == 'batch' and #Parts.ids_of(record) / 10 or 0
end
