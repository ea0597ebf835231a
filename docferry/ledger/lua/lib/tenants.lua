-- An application's customers. A tenant's record is made by its first job, and is known by a digest of its name.
-- Uses: Conversions, Jobs, Records

-- The UTC month, counted from March of the year 0.
local function this_month()
  local day = math.floor(now / 86400000) + 719468
  local year = math.floor((400 * day + 591) / 146097)
  local function first_day(of) return 365 * of + math.floor(of / 4) - math.floor(of / 100) + math.floor(of / 400) end
  if first_day(year) > day then year = year - 1 end
  return 12 * year + math.floor((5 * (day - first_day(year)) + 2) / 153)
end

function Tenants.get(id)
  local tenant = id and Records.get('tenant:' .. id)
  if tenant and tenant.month ~= this_month() then tenant.month, tenant.spent = this_month(), 0 end
  return tenant
end

function Tenants.open(id, name)
  local fresh = {id = id, name = name, month = this_month(), held = 0, spent = 0}
  return Tenants.get(id) or Records.put('tenant:' .. id, fresh)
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
