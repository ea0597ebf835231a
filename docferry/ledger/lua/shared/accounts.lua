-- An account's workers, and the conditions under which it may spend money.

local FORMAT = 2
local ANYONE = '*'
local epoch

local format, migrating = unpack(redis.call('MGET', prefix .. 'format', prefix .. 'migration'))
if tonumber(format or FORMAT) > FORMAT then
  return redis.error_reply('NEWER The ledger was written by a newer docferry. Upgrade this one.')
elseif (migrating or tonumber(format or FORMAT) < FORMAT) and not args.migrating then
  return redis.error_reply('OLDER The ledger must be migrated first.')
end

function Accounts.run_id()
  return redis.call('INFO', 'server'):match('run_id:(%x+)')
end

-- Redis may have lost writes whenever its run_id has changed or this record is gone. Then there is no epoch.
function Accounts.unbroken_epoch()
  if not epoch then
    local record = Records.get('epoch')
    epoch = record and record.run_id == Accounts.run_id() and record or nil
  end
  return epoch
end

function Accounts.epoch()
  if not Accounts.unbroken_epoch() then
    local run_id = Accounts.run_id()
    epoch = Records.put('epoch', {run_id = run_id, id = run_id .. now, first = call('INCR', 'sequence')})
    call('SETNX', 'format', FORMAT)
  end
  return epoch
end

function Accounts.get(id)
  return Records.get('account:' .. id)
end

function Accounts.open(identity)
  local account = Accounts.get(identity.id)
  if account then return account end
  call('SADD', 'accounts', identity.id)
  return Records.put('account:' .. identity.id, {
    id = identity.id, name = identity.name, service = identity.service, slots = identity.slots,
    workers = {}, refused = {}, foreign = {}, watched_at = 0,
  })
end

-- Whether the ledger has been checked against the vendor's lists since it last may have lost writes.
function Accounts.trusted(account)
  return Accounts.unbroken_epoch() ~= nil and account.trusted == epoch.id
end

local function lasts(condition)
  return condition ~= nil and condition.ends > now
end

function Accounts.may_spend(account)
  return not account.paused and not lasts(account.no_credit) and Accounts.trusted(account)
end

-- Whether a live worker has that value for `field` (its key or its owner), and a key that works.
function Accounts.served_with(account, field, value)
  for _, worker in pairs(account.workers) do
    if worker[field] == value and lasts(worker) and not account.refused[worker.key] then return true end
  end
  return false
end

function Accounts.has_work(account)
  for _, status in ipairs({'queued', 'staging', 'ready', 'running', 'downloading'}) do
    if call('EXISTS', under(account.id, 'jobs:' .. status)) == 1 then return true end
  end
  return call('EXISTS', 'errands:refund:' .. account.id) == 1
end

-- Records trouble that concerns more than one job. Returns whether it was of that kind.
function Accounts.note_trouble(account, key, trouble)
  if trouble.scope == 'key' then
    account.refused[key] = {error = trouble.error, ends = now + 5000}
  elseif trouble.scope == 'credit' then
    local earlier = account.no_credit
    if not lasts(earlier) then
      local refusals = earlier and earlier.refusals + 1 or 1
      account.no_credit = {error = trouble.error, refusals = refusals, ends = now + backoff(refusals, 5000, 60000)}
    end
  elseif trouble.scope == 'slots' then
    Slots.note_full(account)
  elseif trouble.scope == 'service' and trouble.delay then
    local ends = math.max(now + trouble.delay, account.held and account.held.ends or 0)
    account.held = {error = trouble.error, ends = ends}
  else
    return false
  end
  return true
end
