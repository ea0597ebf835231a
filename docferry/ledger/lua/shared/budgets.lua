-- Budgets in pages: held when a job may pay, spent if the vendor did the work for it, otherwise returned.

-- Returns an error, or nothing if the job's pages fit.
function Budgets.check(job)
  if not job.budget then return nil end
  local budget = Records.get('budget:' .. job.budget)
  if not budget then
    return problem('unknown_budget', 'There is no budget named ' .. job.budget ..
      '. Make one with: docferry budget set NAME PAGES', false, 'budget')
  end
  local left = budget.pages - budget.held - budget.spent
  if job.pages > left then
    return problem('budget_exceeded', job.name .. ' needs ' .. job.pages .. ' pages, and budget ' .. job.budget ..
      ' has ' .. math.max(left, 0) .. ' left.', false, 'budget')
  end
end

function Budgets.hold(job)
  if not job.budget then return end
  local budget = Records.get('budget:' .. job.budget)
  budget.held, job.held = budget.held + job.pages, true
end

function Budgets.settle(job)
  if not job.held then return end
  local budget = Records.get('budget:' .. job.budget)
  budget.held, job.held = budget.held - job.pages, nil
  if job.pays then budget.spent = budget.spent + job.pages end
end
