-- A job's record: its status and trouble, and whether it may pay or must stop.
-- Uses: Accounts, Constants, Conversions, Epoch, Indexes, Records

local TIMELINE_LENGTH = 40

function Jobs.get(id)
  return Records.get('job:' .. id)
end

function Jobs.listed(id)
  return Records.listed('job:' .. id)
end

function Jobs.is_finished(job)
  return Constants.FINISHED[job.status] == true
end

-- Of a job or a payment.
function Jobs.is_rehearsal(subject)
  return subject.account:find('@' .. Constants.SANDBOX .. '$') ~= nil
end

function Jobs.owner(job)
  return job.owner or Constants.ANYONE
end

-- See lib/shares.lua.
function Jobs.share_of(job)
  return table.concat({Jobs.owner(job), job.priority, job.tenant_id or ''}, ':')
end

-- The id of the batch that the job is queued with, or of the job that it is a part of.
function Jobs.group_of(job)
  return job.batch or job.whole
end

-- See lib/queue.lua. A job that was resumed in a paused batch leaves the rest behind.
function Jobs.lane_of(job)
  local resumed = job.paused == false and 'resumed' or nil
  return table.concat({Jobs.share_of(job), Jobs.group_of(job) or '', job.out_id, resumed}, ':')
end

function Jobs.has_worker(job)
  return Accounts.served_with(Accounts.get(job.account), 'owner', Jobs.owner(job))
end

-- Whether the job has left the queue, and certainly has not been launched.
function Jobs.is_staged(job)
  return (job.status == 'staging' or job.status == 'ready') and not Conversions.in_doubt_for(job)
end

function Jobs.is_unlaunched(job)
  return (job.status == 'queued' and job.turn ~= 'in_parts') or Jobs.is_staged(job)
end

-- The ledger can't have lost anything of a job that was recorded in this epoch and never left the queue.
function Jobs.is_certain(job)
  return (job.status == 'queued' and Epoch.has_all_of(job)) or Accounts.is_reconciled(Accounts.get(job.account))
end

-- Whether it ended because its result failed the checks.
function Jobs.was_rejected(job)
  return job.error ~= nil and (job.error.code == 'result_unusable' or job.error.code == 'result_unsafe')
end

-- Adds to the timeline of a job or a batch.
function Jobs.note(job, event)
  job.timeline = job.timeline or {}
  if #job.timeline >= TIMELINE_LENGTH then table.remove(job.timeline, 1) end
  table.insert(job.timeline, {now, event})
end

function Jobs.set_status(job, status)
  if job.status == status then return end
  if job.status then
    call('ZREM', Indexes.by_status(job, job.status), job.id)
    Jobs.note(job, status)
  end
  call('ZADD', Indexes.by_status(job, status), job.seq, job.id)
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

function Jobs.set_warnings(job, warnings)
  if not (job.warnings or warnings) then return end
  Indexes.remove_job(job)
  job.warnings = warnings
  Indexes.add_job(job)
end

function Jobs.has_warning(job, code)
  return call('ZSCORE', under(job.account, 'warning:' .. code), job.id) ~= false
end

local function hung(error)
  return error.facts and error.facts.hung
end

function Jobs.set_trouble(job, error)
  if not job.trouble or job.trouble.code ~= error.code then Jobs.note(job, error.code) end
  if not job.trouble or job.trouble.code ~= error.code or hung(job.trouble) ~= hung(error) then job.tries = nil end
  job.trouble = error
  call('ZADD', under(job.account, 'troubled'), 'NX', now, job.id)
end

function Jobs.count_failure(job, error)
  Jobs.set_trouble(job, error)
  job.tries = (job.tries or 0) + 1
end

-- A job waits about as long again as its trouble has lasted, whatever the errors were.
function Jobs.retry_delay(job, first, most)
  return backoff(1, first + now - call('ZSCORE', under(job.account, 'troubled'), job.id), most)
end

function Jobs.clear_trouble(job)
  if job.trouble then call('ZREM', under(job.account, 'troubled'), job.id) end
  job.trouble, job.tries = nil, nil
end

function Jobs.expired(job)
  local conversion = Conversions.of(job)
  local path = not job.temporary_out and conversion.output or nil
  return problem('result_expired', {job = job.id, pages = job.pages, paid_at = conversion.paid_at, path = path})
end

-- A book has begun in time once any of its parts has.
function Jobs.deadline(job)
  return (not job.whole or Jobs.listed(job.whole).status == 'queued') and job.deadline or nil
end

-- The status and error that the job ends with unless it has been launched, if it must stop.
function Jobs.stop_due(job)
  local late = (Jobs.deadline(job) or math.huge) <= now
  if job.pays and (job.cancel or late) then return 'failed', Jobs.expired(job) end
  if job.cancel then return 'cancelled', job.cancel end
  if late then return 'failed', problem('start_timeout') end
end

-- Content that was paid for is bought again only by a job that was told to, after that payment.
function Jobs.may_pay(job)
  local paid_at = Conversions.paid_at(job)
  return job.may_pay and (not paid_at or (job.pay_again and paid_at < job.asked)) or false
end
