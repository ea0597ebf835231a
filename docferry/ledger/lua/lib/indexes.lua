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

-- Each index that lists the job, with its score and its name there.
local function entries(job)
  local found = {}
  local function add(name, score, member) table.insert(found, {name, score or job.seq, member or job.id}) end
  add(by_conversion(job.conversion))
  for place, part in ipairs(job.split_parts or {}) do
    local bucket, score = by_conversion(part.conversion)
    -- Two parts may fall into one set.
    add(bucket, score, job.id .. '/' .. place)
  end
  if job.status then add(Indexes.by_status(job, job.status)) end
  for _, warning in ipairs(job.warnings or {}) do add(under(job.account, 'warning:' .. warning.code)) end
  if job.tenant_id and not job.whole then add(Indexes.by_tenant(job.tenant_id, 'jobs')) end
  for name, value in pairs(job.metadata or {}) do add(Indexes.by_metadata(name, value)) end
  return found
end

-- Safe to repeat, so a migration or a repair can call it for any job.
function Indexes.add_job(job)
  for _, entry in ipairs(entries(job)) do call('ZADD', unpack(entry)) end
  local batch = job.batch and not job.whole and Records.get('batch:' .. job.batch)
  if batch then batch.last_seq = math.max(batch.last_seq or 0, job.seq) end
end

function Indexes.remove_job(job)
  for _, entry in ipairs(entries(job)) do call('ZREM', entry[1], entry[3]) end
end

-- The ids of a conversion's jobs, and very rarely of another's. Unlike `conversion.jobs`, with queued and finished ones.
function Indexes.jobs_near(conversion_id)
  local bucket, score = by_conversion(conversion_id)
  local ids = call('ZRANGE', bucket, score, score, 'BYSCORE')
  for index, member in ipairs(ids) do ids[index] = member:match('^[^/]+') end
  return ids
end

local function has_claim(job, conversion_id)
  for _, part in ipairs(job.split_parts or {}) do
    if part.conversion == conversion_id then return true end
  end
  return job.conversion == conversion_id
end

-- Whether any job passes the test that has that conversion, or has it as a part.
function Indexes.any_job_of(account_id, conversion_id, test)
  for _, id in ipairs(Indexes.jobs_near(conversion_id)) do
    local job = Records.get('job:' .. id)
    if job.account == account_id and has_claim(job, conversion_id) and (not test or test(job)) then return true end
  end
  return false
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
