-- Whether work advances. This knows no causes, so it also catches those that nobody has thought of.
--
-- An account's `quiet_since` is when something last should have moved and didn't. model/causes.py decides how long
-- is too long.
-- Uses: Accounts, Jobs, Queue, Tokens, Waiting

local WATCH_IS_LATE = 5000

local function count(account, status)
  return call('ZCARD', under(account.id, 'jobs:' .. status)) + call('ZCARD', under(account.id, 'parts:' .. status))
end

-- All is well without any change while the service works and is watched, and nothing else waits but for a slot.
local function may_rest(account)
  local unlaunched = count(account, 'staging') + count(account, 'ready') > 0
  if count(account, 'downloading') > 0 then return false end
  if count(account, 'running') == 0 then
    local oldest = call('ZRANGE', under(account.id, 'jobs:queued'), 0, 0)[1]
    return not (unlaunched or (oldest and Jobs.listed(oldest)))
  end
  if not Accounts.is_reconciled(account) or (account.watch_at or now) < now - WATCH_IS_LATE then return false end
  if Tokens.slots_in_use(account) >= account.slots then return true end
  return not (unlaunched or (Waiting.may_spend(account) and Queue.head(account)))
end

function Progress.review(account)
  account.quiet_since = not may_rest(account) and (account.quiet_since or now) or nil
end

function Progress.made(account)
  account.quiet_since = nil
end
