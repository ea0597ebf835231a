-- An application's customers. A tenant's record is made by its first job, and is known by a digest of its name.
-- Uses: Conversions, Jobs, Records

function Tenants.get(id)
  return id and Records.get('tenant:' .. id)
end

function Tenants.open(id, name)
  call('SADD', 'tenants', id)
  return Tenants.get(id) or Records.put('tenant:' .. id, {id = id, name = name})
end

-- Nothing more of the tenant's is launched or announced, even if the erasure is interrupted. No caller can set this limit.
function Tenants.begin_erasure(id)
  if Tenants.get(id) then Tenants.get(id).max_running = 0 end
end

function Tenants.is_being_erased(id)
  return (Tenants.get(id) or {}).max_running == 0
end

local function running(account_id, id, except)
  local count = 0
  for _, each in ipairs(call('SMEMBERS', under(account_id, 'tokens'))) do
    if each ~= except and Conversions.get(account_id, each).tenant_id == id then count = count + 1 end
  end
  return count
end

function Tenants.may_launch(job)
  local limit = (Tenants.get(job.tenant_id) or {}).max_running
  return not limit or running(job.account, job.tenant_id, job.conversion) < limit
end

-- Jobs that are uploaded ahead count as running, so that none of them can keep a slot waiting.
function Tenants.may_stage(account_id, id, except)
  local limit = (Tenants.get(id) or {}).max_running
  if not limit then return true end
  local count = running(account_id, id, except)
  for _, job_id in ipairs(call('ZRANGE', under(account_id, 'window'), 0, -1)) do
    if Jobs.get(job_id).tenant_id == id then count = count + 1 end
  end
  return count < limit
end
