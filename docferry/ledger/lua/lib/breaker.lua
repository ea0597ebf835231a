-- When the service fails one document after another, only a probe is launched now and then, until a task succeeds.
-- Uses: Constants, Tokens

function Breaker.is_open(account)
  return account.failing ~= nil and account.failing.ends ~= nil
end

function Breaker.task_failed(account, job, error)
  local failing = account.failing or {}
  account.failing, failing.error, failing.count = failing, error, (failing.count or 0) + 1
  if not failing.ends then failing.documents = with(failing.documents, job.sha256:sub(1, 16)) end
  if #failing.documents < Constants.FAILURES_IN_A_ROW then return end
  failing.probes = (failing.probes or 0) + (failing.ends and lasts(failing) and 0 or 1)
  failing.ends = now + backoff(failing.probes, 15000, 900000)
end

function Breaker.close(account)
  account.failing = nil
end

-- Whether a launch must wait. A probe goes alone.
function Breaker.holds_back(account)
  return Breaker.is_open(account) and (lasts(account.failing) or Tokens.taken(account) > 0)
end
