-- Limits in pages: a named budget, and a tenant's month. Pages are held when a job may pay, spent if the vendor did
-- the work for it, and otherwise returned.
-- Uses: Records, Tenants

function Budgets.get(name)
  local budget = name and Records.get('budget:' .. name)
  return budget and budget.pages and budget or nil
end

-- A deleted budget has no size. Its record stays while jobs hold pages in it, so a new one of that name counts them.
local function drop_if_deleted(name)
  local budget = Records.get('budget:' .. name)
  if not budget or budget.pages then return end
  budget.spent = 0
  if budget.held == 0 then Records.delete('budget:' .. name) end
end

function Budgets.delete(name)
  if Budgets.get(name) then Budgets.get(name).pages = nil end
  call('SREM', 'budgets', name)
  drop_if_deleted(name)
end

function Budgets.left(limit)
  return limit.pages and limit.pages - limit.held - limit.spent or math.huge
end

-- The limits that the job's pages count against, by the names of their records.
function Budgets.of(job)
  local limits = {}
  if job.budget then limits['budget:' .. job.budget] = Records.get('budget:' .. job.budget) end
  if job.tenant_id then limits['tenant:' .. job.tenant_id] = Tenants.open(job.tenant_id, job.tenant) end
  return limits
end

function Budgets.hold(job)
  if job.held then return end
  for _, limit in pairs(Budgets.of(job)) do limit.held, job.held = limit.held + job.pages, true end
end

function Budgets.release(job)
  if not job.held then return end
  for _, limit in pairs(Budgets.of(job)) do limit.held = limit.held - job.pages end
  job.held = nil
end

function Budgets.settle(job)
  for _, limit in pairs(job.held and job.pays and Budgets.of(job) or {}) do limit.spent = limit.spent + job.pages end
  Budgets.release(job)
  if job.budget then drop_if_deleted(job.budget) end
end
