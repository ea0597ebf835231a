-- An account and its workers.
-- Uses: Blockers, Epoch, Records

function Accounts.get(id)
  return Records.get('account:' .. id)
end

function Accounts.open(identity)
  local account = Accounts.get(identity.id)
  if account then return account end
  call('SADD', 'accounts', identity.id)
  return Records.put('account:' .. identity.id, {
    id = identity.id, name = identity.name, service = identity.service, slots = identity.slots,
    workers = {}, foreign = {}, watched_at = 0,
  })
end

-- Whether the ledger has been checked against the service's lists since it last may have lost writes.
function Accounts.is_reconciled(account)
  return Epoch.unbroken() ~= nil and account.trusted == Epoch.unbroken().id
end

function Accounts.rate_limit(account)
  return Blockers.in_force(account.id, 'rate_limited')
end

-- It stands until a probe with that key succeeds. Its end is the time of the next probe.
function Accounts.refusal_of(account, key)
  return Blockers.get(account.id, 'key_refused', 'key:' .. key)
end

function Accounts.has_workers(account)
  for _, worker in pairs(account.workers) do
    if lasts(worker) then return true end
  end
  return false
end

function Accounts.can_work(account, worker)
  return lasts(worker) and not Accounts.refusal_of(account, worker.key)
end

-- Whether a worker that can work has that value for `field`, which is its key or its owner.
function Accounts.served_with(account, field, value)
  for _, worker in pairs(account.workers) do
    if worker[field] == value and Accounts.can_work(account, worker) then return true end
  end
  return false
end
