-- A job's record: its status and trouble, and what it is allowed to do.
-- Uses: Accounts, Constants, Conversions, Epoch, Indexes, Records

local TIMELINE_LENGTH = 40

function Jobs.get(id)
  return Records.get('job:' .. id)
end

function Jobs.is_finished(job)
  return Constants.FINISHED[job.status] == true
end

function Jobs.owner(job)
  return job.owner or Constants.ANYONE
end

function Jobs.has_worker(job)
  return Accounts.served_with(Accounts.get(job.account), 'owner', Jobs.owner(job))
end

-- Whether the job has left the queue, and certainly has not been launched.
function Jobs.is_staged(job)
  return (job.status == 'staging' or job.status == 'ready') and not Conversions.in_doubt_for(job)
end

function Jobs.is_unlaunched(job)
  return job.status == 'queued' or Jobs.is_staged(job)
end

-- The ledger can't have lost anything of a job that was recorded in this epoch and never left the queue.
function Jobs.is_certain(job)
  return (job.status == 'queued' and Epoch.has_all_of(job)) or Accounts.is_reconciled(Accounts.get(job.account))
end

-- Whether it ended because its result failed the checks.
function Jobs.was_rejected(job)
  return job.error ~= nil and (job.error.code == 'result_unusable' or job.error.code == 'result_unsafe')
end

function Jobs.note(job, event)
  job.timeline = job.timeline or {}
  if #job.timeline >= TIMELINE_LENGTH then table.remove(job.timeline, 1) end
  table.insert(job.timeline, {now, event})
end

function Jobs.set_status(job, status)
  if job.status == status then return end
  if job.status then
    call('ZREM', Indexes.by_status(job.account, job.status), job.id)
    Jobs.note(job, status)
  end
  call('ZADD', Indexes.by_status(job.account, status), job.seq, job.id)
  job.status = status
end

-- A repeat may add keys to its job's metadata, but changes none. Returns the error if this one can't be taken in.
function Jobs.metadata_conflict(job, again)
  local own, count = job.metadata or {}, 0
  for _ in pairs(own) do count = count + 1 end
  for name, value in pairs(again.metadata or {}) do
    if own[name] == nil then count = count + 1 end
    if (own[name] or value) ~= value or count > Constants.MAX_METADATA_KEYS then
      return problem('metadata_conflict', {job = job.id, key = name})
    end
  end
end

function Jobs.add_metadata(job, again)
  if not again.metadata then return end
  job.metadata = job.metadata or {}
  for name, value in pairs(again.metadata) do job.metadata[name] = value end
  Indexes.add_job(job)
end

function Jobs.set_trouble(job, error)
  if not job.trouble or job.trouble.code ~= error.code then
    Jobs.note(job, error.code)
    job.troubles_alike = 0
  end
  job.trouble, job.troubles_alike = error, job.troubles_alike + 1
  call('ZADD', under(job.account, 'troubled'), 'NX', now, job.id)
end

-- Returns how many attempts in a row have now failed.
function Jobs.count_failure(job, error)
  Jobs.set_trouble(job, error)
  job.troubles = (job.troubles or 0) + 1
  return job.troubles
end

function Jobs.clear_trouble(job)
  if job.trouble then call('ZREM', under(job.account, 'troubled'), job.id) end
  job.trouble, job.troubles, job.troubles_alike, job.crashes, job.lapses, job.stalls = nil, nil, nil, nil, nil, nil
end

function Jobs.expired(job)
  local conversion = Conversions.of(job)
  local path = not job.temporary_out and conversion.output or nil
  return problem('result_expired', {job = job.id, pages = job.pages, paid_at = conversion.paid_at, path = path})
end

-- The status and error that the job ends with unless it has been launched, if it must stop.
function Jobs.stop_due(job)
  local late = job.deadline ~= nil and job.deadline <= now
  if job.pays and (job.cancel or late) then return 'failed', Jobs.expired(job) end
  if job.cancel then return 'cancelled', job.cancel end
  if late then return 'failed', problem('start_timeout') end
end

-- Content that was paid for is bought again only by a job that was told to, after that payment.
function Jobs.may_pay(job)
  local paid_at = Conversions.paid_at(job)
  return job.may_pay and (not paid_at or (job.pay_again and paid_at < job.asked)) or false
end

-- Whether it may leave the queue.
function Jobs.may_proceed(job)
  return not job.paused and Accounts.may_spend(Accounts.get(job.account)) and Jobs.has_worker(job)
end

function Jobs.may_launch(job)
  if Jobs.may_proceed(job) and Jobs.may_pay(job) and not Jobs.stop_due(job) then return true end
  if not Conversions.in_doubt_for(job) then return false end
  -- A leader in doubt can't hand over, so it launches for its followers even if it has to stop itself.
  for _, id in ipairs(Conversions.follower_ids(Conversions.of(job))) do
    if Jobs.may_proceed(Jobs.get(id)) and Jobs.may_pay(Jobs.get(id)) then return true end
  end
  return false
end
