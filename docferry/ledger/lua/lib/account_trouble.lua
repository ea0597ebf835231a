-- Trouble that concerns a whole account, and not one job.
-- Uses: Pace, Watch

-- Records a failed request if its scope is the account's. Returns whether it was.
function AccountTrouble.note(account, key, failure)
  if failure.scope == 'key' then
    account.refused[key] = {error = failure.error, ends = now + 5000}
  elseif failure.scope == 'credit' then
    if lasts(account.no_credit) then return true end
    local refusals = (account.no_credit and account.no_credit.refusals or 0) + 1
    account.no_credit = {error = failure.error, refusals = refusals, ends = now + backoff(refusals, 5000, 60000)}
  elseif failure.scope == 'slots' then
    -- No launch follows until the watcher has seen how many tasks the service allows.
    local refusals = (account.full and account.full.refusals or 0) + (lasts(account.full) and 0 or 1)
    account.full = {at = now, refusals = refusals, ends = now + backoff(refusals, 4000, 300000)}
    Watch.plan(account)
  elseif failure.scope == 'service' and failure.delay then
    Pace.hold(account, failure)
  else
    return false
  end
  return true
end
