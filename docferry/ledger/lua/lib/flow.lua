-- Where a job goes next. Scripts record what happened to a conversion, and Flow.advance draws the consequence.
--
-- These functions call one another, because one job's end can hand the lead to another job, which then advances.
-- Uses: Accounts, Batches, Canvas, Constants, Conversions, Jobs, Leases, Limits, Outbox, Payments, Queue, Records,
-- Uses: Shares, Splits, Stores, Tokens, Waiting, Watch

local DOUBT_CHECK, POLL_ANYWAY, MANY_FOLLOWERS = 5000, 120000, 500

-- Takes the job out of every queue and index that it may stand in, and voids its messages and its lease.
function Flow.withdraw(job)
  if not job.status or Jobs.is_finished(job) then return end
  Queue.remove(job)
  Leases.revoke(job)
  if not job.joined then return end
  call('SREM', Conversions.followers(Conversions.of(job)), job.id)
  if job.status == 'downloading' then
    Stores.stop_expecting(Conversions.of(job))
  elseif job.status == 'running' then
    Watch.remove(job)
  else
    Shares.leave_window(job)
  end
end

local function join(job)
  local conversion = Conversions.open(job)
  if not job.joined then
    job.joined = true
    Conversions.count_jobs(conversion, 1)
  end
  -- A job that was asked for before the failure shares it.
  local spent = conversion.state == 'gone' or (conversion.state == 'failed' and conversion.ended < job.asked)
    or (conversion.state == 'succeeded' and conversion.generation == job.redo)
  if spent and Jobs.may_pay(job) then Conversions.renew(conversion) end
  return conversion
end

local promoting = false

local function leave(job)
  if not job.joined then return end
  local conversion = Conversions.of(job)
  job.joined = nil
  Conversions.count_jobs(conversion, -1)
  if conversion.leader == job.id then
    conversion.leader = nil
    Tokens.release(conversion)
  end
  -- A follower that can't lead leaves too. One loop serves them all, where recursion would overflow.
  if promoting then return end
  promoting = true
  for _, id in ipairs(conversion.leader and {} or Conversions.follower_ids(conversion)) do
    if conversion.leader then break end
    if call('SISMEMBER', Conversions.followers(conversion), id) == 1 then Flow.advance(Jobs.listed(id)) end
  end
  promoting = false
end

-- For a job that has been withdrawn.
function Flow.requeue(job)
  leave(job)
  Queue.add(job)
end

-- Ends the wait of a job whose parts have all ended.
local function review_parts(job)
  if job.turn ~= 'in_parts' or Splits.open_jobs(job)[1] then return end
  local conversion, missing = Conversions.of(job), Splits.first_missing(job)
  job.turn = nil
  if not Splits.is_open(conversion) or conversion.parts[1].conversion ~= job.split_parts[1].conversion then
    return Flow.advance(job)
  end
  if missing then return Flow.finish(job, missing.status, missing.error) end
  Conversions.move(conversion, 'adopt', 'succeeded')
  conversion.billed = true
  Flow.advance_all(conversion)
end

local function report_to_whole(job)
  local whole = job.whole and Jobs.get(job.whole)
  if not whole or whole.turn ~= 'in_parts' then return end
  Splits.note(whole, job)
  review_parts(whole)
end

-- The one way in which every job ends.
function Flow.finish(job, status, error)
  Flow.withdraw(job)
  leave(job)
  Jobs.clear_trouble(job)
  Jobs.set_status(job, status)
  job.error, job.ended, job.step, job.paused, job.store, job.rank = error, now, nil, nil, nil, nil
  call('ZREM', under(job.account, 'deadlines'), job.id)
  if call('HGET', 'places', job.place) == job.id then call('HDEL', 'places', job.place) end
  Limits.release(job)
  if status == 'succeeded' then
    job.overwrite = nil
    -- An incomplete result may be bought again, which takes the source.
    if not Jobs.has_warning(job, Constants.INCOMPLETE) then Outbox.delete_source(job) end
  end
  Outbox.announce_job(job, job.webhooks, job.callbacks)
  Outbox.announce_job(job, nil, Canvas.callbacks(job))
  if not job.whole then Batches.job_ended(job) end
  Records.retire('job:' .. job.id)
  -- A part's job and an erased job's stand-in go at the next sweep.
  if job.erased or job.whole then call('ZADD', 'expiry', 0, 'job:' .. job.id) end
  report_to_whole(job)
end

local function resolve_doubt(job, conversion)
  conversion.leader = job.id
  Jobs.set_status(job, 'ready')
  if Tokens.is_held_by(conversion) then return Leases.schedule(job, 'launch') end
  Leases.schedule(job, 'launch', DOUBT_CHECK)
  if Waiting.may_launch(job) then Queue.enter_window(job) end
end

local function follow(job, conversion)
  local leader, followers = Jobs.listed(conversion.leader), Conversions.followers(conversion)
  Jobs.set_status(job, leader.status)
  job.step = nil
  call('SADD', followers, job.id)
  -- One script advances all of them at each change, so a lane of identical files must not let in its whole backlog.
  if call('SCARD', followers) > MANY_FOLLOWERS then Queue.count_as_snoozed(job) end
  Shares.lift(leader, job.priority)
end

local function prepare(job, conversion)
  local may_lead = (conversion.leader or job.id) == job.id
  if may_lead and Conversions.in_doubt(conversion) then return resolve_doubt(job, conversion) end
  if Jobs.stop_due(job) and Accounts.is_reconciled(Accounts.get(job.account)) then
    return Flow.finish(job, Jobs.stop_due(job))
  end
  if Jobs.deadline(job) then call('ZADD', under(job.account, 'deadlines'), job.deadline, job.id) end
  if Waiting.reason(job, 'spend') then return Flow.requeue(job) end
  if not may_lead then return follow(job, conversion) end
  if not Jobs.may_pay(job) then return Flow.finish(job, 'failed', Jobs.expired(job)) end
  conversion.leader = job.id
  Tokens.release(conversion)
  -- Not before the date: two live tasks with the file could both be launched after Redis has lost writes.
  if conversion.expires and conversion.expires <= now then
    Conversions.replace_task(conversion, 'expire_upload', {generation = conversion.generation})
  end
  Jobs.set_status(job, conversion.state == 'uploaded' and 'ready' or 'staging')
  Queue.enter_window(job)
  if conversion.state == 'uploaded' then
    job.step = 'launch'
    if conversion.expires then Leases.look_again(job, conversion.expires - now) end
  else
    Leases.schedule(job, conversion.state == 'new' and 'create' or 'upload')
  end
end

local function await(job, conversion)
  if conversion.leader and conversion.leader ~= job.id then return follow(job, conversion) end
  conversion.leader = job.id
  Jobs.clear_trouble(job)
  Jobs.set_status(job, 'running')
  Tokens.adopt(conversion)
  Watch.add(job, conversion)
  -- The watcher brings this forward. It stands in case the running list is down or stale.
  Leases.schedule(job, 'poll', POLL_ANYWAY)
  job.turn = 'watched'
end

local function collect(job, conversion)
  if job.erased then return Flow.finish(job, 'cancelled', job.cancel) end
  if job.pays then Stores.expect(conversion) end
  Jobs.set_status(job, 'downloading')
  Leases.schedule(job, 'download')
end

local function fail(job, conversion)
  if not conversion.refund_asked then
    conversion.refund_asked, job.refund = true, conversion.refund
    Payments.amend(conversion.payment, {failed = true, refund = conversion.refund})
    if conversion.refund == 'available' then Outbox.ask_refund(job, conversion) end
  end
  job.failed_earlier = conversion.failed_earlier or conversion.ended < job.asked or nil
  Flow.finish(job, 'failed', conversion.error)
end

local function expire(job)
  Flow.finish(job, 'failed', Jobs.expired(job))
end

local function await_parts(job, conversion)
  call('SADD', Conversions.followers(conversion), job.id)
  if job.turn ~= 'in_parts' then
    local part_jobs = Splits.begin(job, conversion)
    Jobs.set_status(job, 'queued')
    job.step = nil
    for _, part_job in ipairs(part_jobs) do
      part_job.cancel = job.cancel
      Flow.start(part_job)
    end
  elseif not Splits.is_open(conversion) then
    -- The result has come in another way, so nothing more is spent on parts.
    for _, part_job in ipairs(Splits.open_jobs(job)) do
      part_job.cancel = part_job.cancel or problem('cancelled')
      call('ZADD', under(job.account, 'deadlines'), 0, part_job.id)
    end
  end
end

-- Splitting is off unless asked for, or nothing else would keep a payment from being made twice.
local function is_needlessly_split(job, conversion)
  return not job.split and job.turn ~= 'in_parts' and Splits.is_open(conversion) and conversion.jobs == 1
    and Accounts.is_reconciled(Accounts.get(job.account)) and not Splits.is_begun(conversion, conversion.parts)
end

-- What a job does in each state of its conversion.
local NEXT = {
  new = prepare, created = prepare, uploaded = prepare,
  running = await, succeeded = collect, failed = fail, gone = expire,
}

function Flow.advance(job)
  Flow.withdraw(job)
  local conversion = join(job)
  if is_needlessly_split(job, conversion) then
    Conversions.replace_task(conversion, 'expire_upload', {generation = conversion.generation})
  end
  job.remote_id = conversion.remote_id
  if job.turn == 'in_parts' or Splits.is_open(conversion) then return await_parts(job, conversion) end
  if Conversions.is_launched(conversion) then Payments.bill(job, conversion) else job.split_parts = nil end
  NEXT[conversion.state](job, conversion)
  report_to_whole(job)
end

-- For a job that has been admitted. One that has something to collect doesn't queue for it.
function Flow.start(job)
  if job.may_pay and (job.redo or not Conversions.can_be_asked_for(job)) then return Queue.add(job) end
  local conversion = Conversions.of(job)
  if conversion and conversion.state == 'gone' then
    -- The task may only have been out of sight. It is read again, as a launch in doubt is.
    Conversions.move(conversion, 'ask_again', 'uploaded')
    conversion.doubt_ends = now
  end
  Flow.advance(job)
end

-- Advances every job that waits on the conversion, the leader first.
function Flow.advance_all(conversion)
  local ids = Conversions.follower_ids(conversion)
  call('DEL', Conversions.followers(conversion))
  if conversion.leader then table.insert(ids, 1, conversion.leader) end
  if Conversions.is_launched(conversion) then
    Conversions.end_doubt(conversion)
    Conversions.mark_paid(conversion, now)
    if conversion.state ~= 'running' then
      conversion.leader = nil
      Tokens.release(conversion)
    end
  end
  for _, id in ipairs(ids) do Flow.advance(Jobs.listed(id)) end
end

-- Runs the present step again later. An unlaunched job gives up its place in the window, and its token if that is safe.
function Flow.snooze(job, delay)
  if job.status == 'staging' or job.status == 'ready' then
    Flow.withdraw(job)
    if not Conversions.in_doubt_for(job) then
      Tokens.release(Conversions.of(job))
      if Jobs.stop_due(job) then return Flow.advance(job) end
    end
    Queue.count_as_snoozed(job)
  end
  Leases.schedule(job, job.step, delay)
end

-- The task has come to nothing and cost nothing, so the job starts a new generation without being told to pay.
function Flow.begin_again(job, conversion, cause)
  Jobs.note(job, cause)
  Tokens.release(conversion)
  Conversions.renew(conversion)
  Limits.release(job)
  conversion.paid_at, job.retries, job.pays, job.price = nil, (job.retries or 0) + 1, nil, nil
  Limits.hold(job)
  Flow.advance(job)
  if job.step then Flow.snooze(job, backoff(job.retries, 1000, 30000)) end
end

-- The step's worker died or froze. That is nobody's fault at first, and it never fails a job.
function Flow.lease_expired(job)
  -- Celery may report a crash only after the lease has expired, and the two must count once.
  if job.trouble and job.trouble.code == 'worker_crashed' then return Flow.snooze(job, Jobs.retry_delay(job, 500, 60000)) end
  Jobs.count_failure(job, problem('worker_lost', {step = job.step}))
  if job.tries <= 3 then Leases.schedule(job, job.step) else Flow.snooze(job, backoff(job.tries - 3, 1000, 60000)) end
end
