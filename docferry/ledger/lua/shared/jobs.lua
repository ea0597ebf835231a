-- A job's status, and the one way in which every job ends.

local FINISHED = set_of({'succeeded', 'failed', 'cancelled'})
local MENDABLE = set_of({'output_conflict', 'source_missing', 'source_changed', 'superseded'})
local TIMELINE_LENGTH = 40

function Jobs.get(id)
  return Records.get('job:' .. id)
end

function Jobs.add(job)
  if job.temporary_out then call('HINCRBY', 'temporary', job.temporary_out, 1) end
  return Records.put('job:' .. job.id, job)
end

function Jobs.owner(job)
  return job.owner or ANYONE
end

function Jobs.has_worker(job)
  return Accounts.served_with(Accounts.get(job.account), 'owner', Jobs.owner(job))
end

-- Whether the job has left the queue, and certainly has not been launched.
function Jobs.is_unpaid(job)
  return (job.status == 'staging' or job.status == 'ready') and not Conversions.in_doubt_for(job)
end

-- Changes the fields that choose a job's lane or keep it out of it, and lines the job up accordingly.
function Jobs.move(job, change)
  local queued = job.status == 'queued'
  local staged = Jobs.is_unpaid(job)
  if staged then Flow.withdraw(job) else Queue.remove(job) end
  change()
  if queued then Queue.add(job) elseif staged then Flow.steer(job) end
end

-- A job passes to the command that asks for it, unless a worker is already serving it. No owner means any worker.
function Jobs.hand_to(job, owner)
  if FINISHED[job.status] or owner == job.owner or (owner and Jobs.has_worker(job)) then return end
  Jobs.move(job, function() job.owner = owner end)
end

function Jobs.note(job, event)
  job.timeline = job.timeline or {}
  if #job.timeline >= TIMELINE_LENGTH then table.remove(job.timeline, 1) end
  table.insert(job.timeline, {now, event})
end

function Jobs.set_status(job, status)
  if job.status == status then return end
  if job.status then
    call('ZREM', under(job.account, 'jobs:' .. job.status), job.id)
    Jobs.note(job, status)
  end
  call('ZADD', under(job.account, 'jobs:' .. status), job.seq, job.id)
  job.status = status
end

function Jobs.set_trouble(job, error)
  if not job.trouble or job.trouble.code ~= error.code then
    Jobs.note(job, error.code)
    job.troubles_alike = 0
  end
  job.trouble, job.troubles_alike = error, job.troubles_alike + 1
  call('ZADD', under(job.account, 'troubled'), 'NX', now, job.id)
end

function Jobs.clear_trouble(job)
  if job.trouble then call('ZREM', under(job.account, 'troubled'), job.id) end
  job.trouble, job.troubles, job.troubles_alike, job.crashes, job.lapses = nil, nil, nil, nil, nil
end

function Jobs.expired(job)
  return problem('result_expired', 'The conversion was paid for, but the service no longer has its result. ' ..
    'To pay for a new one: docferry retry ' .. job.id .. ' --pay')
end

-- The status and error that the job ends with unless it has been launched, if it must stop.
function Jobs.stop_due(job)
  if job.pays and (job.cancel or (job.deadline or math.huge) <= now) then
    return 'failed', Jobs.expired(job)
  end
  if job.cancel then return 'cancelled', job.cancel end
  if job.deadline and job.deadline <= now then
    return 'failed', problem('start_timeout', 'The job was not launched in time. Nothing was paid.', true)
  end
end

function Jobs.finish(job, status, error)
  Flow.withdraw(job)
  Conversions.leave(job)
  Jobs.clear_trouble(job)
  Jobs.set_status(job, status)
  job.error, job.ended, job.step, job.paused = error, now, nil, nil
  job.restarts_when_submitted = error and job.may_pay and MENDABLE[error.code]
  call('ZREM', under(job.account, 'deadlines'), job.id)
  if call('HGET', 'places', job.place) == job.id then call('HDEL', 'places', job.place) end
  Budgets.settle(job)
  if status == 'succeeded' then
    job.overwrite = nil
    Errands.delete_source(job)
  end
  Errands.announce_job(job, job.webhooks, job.callbacks)
  Batches.job_ended(job)
  Records.retire('job:' .. job.id)
end

-- Starts a new job, or a finished one again.
function Jobs.begin(job)
  job.asked = now
  job.error, job.ended, job.cancel, job.pays, job.output, job.already_there = nil, nil, nil, nil, nil, nil
  job.warnings, job.retries, job.expiries, job.restarts_when_submitted = nil, nil, nil, nil
  job.deadline = job.start_timeout and now + job.start_timeout
  call('HSET', 'places', job.place, job.id)
  if job.may_pay then Budgets.hold(job) end
  if job.status then Records.keep('job:' .. job.id) end
  Batches.job_began(job)
  if job.receipt or Conversions.is_paid_for(job) then Flow.steer(job) else Queue.add(job) end
end

-- Stops a job that hasn't been launched. One whose launch is unanswered stops when that is cleared up.
function Jobs.stop(job)
  if job.status == 'queued' then
    Jobs.finish(job, Jobs.stop_due(job))
  elseif Jobs.is_unpaid(job) then
    Flow.steer(job)
  end
end

-- The ledger can't have lost anything of a job that was recorded in this epoch and never left the queue.
local function is_certain(job)
  return (job.status == 'queued' and job.seq > Accounts.epoch().first) or Accounts.trusted(Accounts.get(job.account))
end

function Jobs.cancel(job, error)
  job.cancel = job.cancel or error
  if is_certain(job) then
    Jobs.stop(job)
  else
    call('ZADD', under(job.account, 'deadlines'), 0, job.id)
  end
end

-- Returns an error if another unfinished job is on its way to this one's destination and won't make way.
local function clear_place(job)
  local holder_id = call('HGET', 'places', job.place)
  if not holder_id or holder_id == job.id then return nil end
  local holder = Jobs.get(holder_id)
  local abandoned = holder.owner and holder.owner ~= job.owner and not Jobs.has_worker(holder)
  local unlaunched = holder.status == 'queued' or Jobs.is_unpaid(holder)
  if (job.overwrite or abandoned) and unlaunched and is_certain(holder) then
    Jobs.cancel(holder, problem('superseded', 'Job ' .. job.id .. ' took over its destination. Nothing was paid.'))
    if FINISHED[holder.status] then return nil end
  end
  return problem('output_conflict', 'Job ' .. holder_id .. ' is about to write ' .. job.out .. '/' .. job.target ..
    ' from another source or with other parameters. Wait for it, or cancel it.', false, 'out')
end

-- Why the job can't begin, if it can't.
function Jobs.refusal(job, may_pay)
  return may_pay and Budgets.check(job) or clear_place(job)
end
