-- Where a job goes next. Scripts record what happened to a conversion; Flow.steer draws the consequence.

local DOUBT_CHECK, POLL_ANYWAY = 5000, 120000

-- Takes the job out of every line that it may stand in, and voids its messages and its lease.
function Flow.withdraw(job)
  if not job.status or FINISHED[job.status] then return end
  Queue.remove(job)
  Turns.revoke(job)
  if not job.joined then return end
  Conversions.unfollow(Conversions.of(job), job)
  if job.status == 'downloading' then
    Stores.stop_expecting(Conversions.of(job))
  elseif job.status == 'running' then
    Watch.remove(job)
  else
    call('ZREM', under(job.account, 'window'), job.id)
    call('ZREM', under(job.account, 'ready'), job.id)
  end
end

local function may_proceed(job)
  return not job.paused and Accounts.may_spend(Accounts.get(job.account)) and Jobs.has_worker(job)
end

function Flow.may_launch(job)
  if may_proceed(job) and Jobs.may_pay(job) and not Jobs.stop_due(job) then return true end
  if not Conversions.in_doubt_for(job) then return false end
  -- A leader in doubt can't hand over, so it launches for its followers even if it has to stop itself.
  for _, id in ipairs(Conversions.follower_ids(Conversions.of(job))) do
    if may_proceed(Jobs.get(id)) and Jobs.may_pay(Jobs.get(id)) then return true end
  end
  return false
end

-- Whether the job's step is still the one to run, some time after it was scheduled.
function Flow.may_run(job)
  local conversion = Conversions.of(job)
  if job.step == 'download' then return conversion.state == 'succeeded' end
  if job.step == 'poll' or Conversions.in_doubt_for(job) then return true end
  return Flow.may_launch(job) and (job.step ~= 'launch' or Slots.held(conversion))
end

local function line_up(job)
  call('ZADD', under(job.account, 'window'), job.priority, job.id)
  if job.status == 'ready' then call('ZADD', under(job.account, 'ready'), job.rank, job.id) end
end

local function resolve_doubt(job, conversion)
  Jobs.set_status(job, 'ready')
  if Slots.held(conversion) then return Turns.schedule(job, 'launch') end
  Turns.schedule(job, 'launch', DOUBT_CHECK)
  if Flow.may_launch(job) then line_up(job) end
end

local function follow(job, conversion)
  local leader = Jobs.get(conversion.leader)
  Jobs.set_status(job, leader.status)
  job.step = nil
  Conversions.follow(conversion, job)
  if leader.rank and job.rank < leader.rank then
    leader.rank = job.rank
    call('ZADD', under(job.account, 'ready'), 'XX', leader.rank, leader.id)
  end
end

local function prepare(job, conversion)
  if Conversions.in_doubt(conversion) and (conversion.leader or job.id) == job.id then
    conversion.leader = job.id
    return resolve_doubt(job, conversion)
  end
  if Jobs.stop_due(job) and Accounts.trusted(Accounts.get(job.account)) then
    return Jobs.finish(job, Jobs.stop_due(job))
  end
  if job.deadline then call('ZADD', under(job.account, 'deadlines'), job.deadline, job.id) end
  if not may_proceed(job) then
    Conversions.leave(job)
    return Queue.add(job)
  end
  if conversion.leader and conversion.leader ~= job.id then return follow(job, conversion) end
  if not Jobs.may_pay(job) then return Jobs.finish(job, 'failed', Jobs.expired(job)) end
  conversion.leader = job.id
  Slots.release(conversion)
  Jobs.set_status(job, conversion.state == 'uploaded' and 'ready' or 'staging')
  line_up(job)
  if conversion.state == 'uploaded' then
    job.step = 'launch'
  else
    Turns.schedule(job, conversion.state == 'new' and 'create' or 'upload')
  end
end

local function await(job, conversion)
  if conversion.leader and conversion.leader ~= job.id then return follow(job, conversion) end
  conversion.leader = job.id
  Jobs.clear_trouble(job)
  Jobs.set_status(job, 'running')
  Slots.adopt(conversion)
  Watch.add(job, conversion)
  -- The watcher brings this forward. It stands in case the running list is down or stale.
  Turns.schedule(job, 'poll', POLL_ANYWAY)
  job.watched = true
end

local function collect(job, conversion)
  Stores.expect(conversion)
  Jobs.set_status(job, 'downloading')
  Turns.schedule(job, 'download')
end

local function fail(job, conversion)
  local error = conversion.error
  if conversion.failed_earlier or conversion.ended < job.asked then
    error = problem(error.code, 'Not run again, since it failed earlier: ' .. error.message ..
      ' To try again: docferry retry ' .. job.id .. ' --pay', error.retryable, error.field)
  end
  Errands.ask_refund(job, conversion)
  job.pays = nil
  Jobs.finish(job, 'failed', error)
end

function Flow.steer(job)
  Flow.withdraw(job)
  local conversion = Conversions.join(job)
  job.remote_id, job.rank = conversion.remote_id, job.rank or Queue.next_rank(job)
  if not LAUNCHED[conversion.state] then return prepare(job, conversion) end
  Payments.bill(job, conversion)
  if conversion.state == 'running' then
    await(job, conversion)
  elseif conversion.state == 'succeeded' then
    collect(job, conversion)
  elseif conversion.state == 'failed' then
    fail(job, conversion)
  else
    Jobs.finish(job, 'failed', Jobs.expired(job))
  end
end

-- Backs off from the present step. An unlaunched job gives up its place in the window, and its token if that is safe.
function Flow.rest(job, delay)
  if job.status == 'staging' or job.status == 'ready' then
    Flow.withdraw(job)
    if not Conversions.in_doubt_for(job) then
      Slots.release(Conversions.of(job))
      if Jobs.stop_due(job) then return Flow.steer(job) end
    end
    Queue.rest(job)
  end
  Turns.schedule(job, job.step, delay)
end

-- The step's worker died or froze. That is nobody's fault at first, and it never fails a job.
function Flow.lapse(job)
  job.lapses = (job.lapses or 0) + 1
  if job.lapses <= 3 then return Turns.schedule(job, job.step) end
  Jobs.set_trouble(job, problem('worker_lost', 'Workers keep being killed during ' .. job.step ..
    '. Are they out of memory?', true))
  Flow.rest(job, backoff(job.lapses - 3, 1000, 60000))
end
