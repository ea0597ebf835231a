-- Budgets in pages: held when a job may pay, spent if the vendor did the work for it, otherwise returned.
-- Uses: Records

function Budgets.get(name)
  return Records.get('budget:' .. name)
end

function Budgets.left(name)
  local budget = Budgets.get(name)
  return budget.pages - budget.held - budget.spent
end

function Budgets.hold(job)
  if not job.budget or job.held then return end
  local budget = Budgets.get(job.budget)
  budget.held, job.held = budget.held + job.pages, true
end

function Budgets.release(job)
  if not job.held then return end
  local budget = Budgets.get(job.budget)
  budget.held, job.held = budget.held - job.pages, nil
end

function Budgets.settle(job)
  if job.held and job.pays then
    local budget = Budgets.get(job.budget)
    budget.spent = budget.spent + job.pages
  end
  Budgets.release(job)
end
