-- The indexes by which jobs are found. A job without a tenant or metadata costs one entry in a small, packed set:
-- times and batches need no index, since each is a range of sequence numbers.
-- Uses: Records

-- The jobs of parts are listed apart from those that callers know.
function Indexes.by_status(job, status)
  return under(job.account, (job.whole and 'parts:' or 'jobs:') .. status)
end

-- `part` is jobs, payments or records.
function Indexes.by_tenant(id, part)
  return 'tenant:' .. id .. ':' .. part
end

function Indexes.by_metadata(name, value)
  return 'metadata:' .. redis.sha1hex(name .. '=' .. value):sub(1, 24)
end

-- A key for each conversion would cost several times as much, so many share one, and the score tells them apart.
local function by_conversion(id)
  return 'conversion_jobs:' .. id:sub(1, 3), tonumber(id:sub(4, 10), 16)
end

-- The job's score in each index that lists it.
local function entries(job)
  local bucket, score = by_conversion(job.conversion)
  local scores = {[bucket] = score}
  if job.status then scores[Indexes.by_status(job, job.status)] = job.seq end
  for _, warning in ipairs(job.warnings or {}) do scores[under(job.account, 'warning:' .. warning.code)] = job.seq end
  if job.tenant_id and not job.whole then scores[Indexes.by_tenant(job.tenant_id, 'jobs')] = job.seq end
  for name, value in pairs(job.metadata or {}) do scores[Indexes.by_metadata(name, value)] = job.seq end
  return scores
end

-- Safe to repeat, so a migration or a repair can call it for any job.
function Indexes.add_job(job)
  for name, score in pairs(entries(job)) do call('ZADD', name, score, job.id) end
  local batch = job.batch and not job.whole and Records.get('batch:' .. job.batch)
  if batch then batch.last_seq = math.max(batch.last_seq or 0, job.seq) end
end

function Indexes.remove_job(job)
  for name in pairs(entries(job)) do call('ZREM', name, job.id) end
end

-- The ids of a conversion's jobs, and very rarely of another's. Unlike `conversion.jobs`, with queued and finished ones.
function Indexes.jobs_near(conversion_id)
  local bucket, score = by_conversion(conversion_id)
  return call('ZRANGE', bucket, score, score, 'BYSCORE')
end

-- Whether any job of that conversion passes the test. A part also belongs to each job of its whole.
function Indexes.any_job_of(account_id, conversion_id, test)
  for _, id in ipairs(Indexes.jobs_near(conversion_id)) do
    local job = Records.get('job:' .. id)
    if job.account == account_id and job.conversion == conversion_id and (not test or test(job)) then return true end
  end
  local whole = (Records.get(under(account_id, 'conversion:' .. conversion_id)) or {}).whole
  return whole ~= nil and Indexes.any_job_of(account_id, whole, test)
end

-- Returns whether it wasn't listed yet.
function Indexes.add_payment(payment)
  if payment.tenant_id then call('ZADD', Indexes.by_tenant(payment.tenant_id, 'payments'), payment.at, payment.id) end
  return call('ZADD', 'payments', payment.at, payment.id) == 1
end

-- A batch, conversion or delivery can outlive its jobs, and must still be found when its tenant is erased.
function Indexes.add_record(tenant_id, name)
  if tenant_id then call('SADD', Indexes.by_tenant(tenant_id, 'records'), name) end
end

function Indexes.remove_record(tenant_id, name)
  if tenant_id then call('SREM', Indexes.by_tenant(tenant_id, 'records'), name) end
end
