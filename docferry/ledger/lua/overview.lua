-- How every account stands. Changes nothing.

local SHOWN = 20
local STATUSES = {'queued', 'staging', 'ready', 'running', 'downloading', 'succeeded', 'failed', 'cancelled'}

local run_id, current = Accounts.run_id(), Records.get('epoch')

local function describe(account)
  local report = {
    record = account, counts = {}, holders = {}, troubled = {}, history = {},
    trusted = current ~= nil and current.run_id == run_id and account.trusted == current.id,
    troubled_count = call('ZCARD', under(account.id, 'troubled')),
    unsaved = call('SCARD', under(account.id, 'unsaved')),
    samples = call('LRANGE', under(account.id, 'samples'), 0, -1),
  }
  for _, status in ipairs(STATUSES) do
    local name = under(account.id, 'jobs:' .. status)
    report.counts[status] = call('ZCARD', name)
    local oldest = (status == 'queued' or status == 'staging' or status == 'ready') and call('ZRANGE', name, 0, 0)[1]
    if oldest then report.waiting_since = math.min(report.waiting_since or now, Jobs.get(oldest).asked) end
    if oldest and status == 'queued' then report.oldest_queued = Jobs.get(oldest) end
  end
  for _, id in ipairs(call('SMEMBERS', under(account.id, 'tokens'))) do
    local conversion = Conversions.get(account.id, id)
    table.insert(report.holders, {job = Jobs.get(conversion.leader), since = conversion.launched})
  end
  for _, id in ipairs(call('ZRANGE', under(account.id, 'troubled'), 0, SHOWN - 1)) do
    table.insert(report.troubled, Jobs.get(id))
  end
  for _, sample in ipairs(args.history and call('LRANGE', under(account.id, 'history'), 0, -1) or {}) do
    table.insert(report.history, cjson.decode(sample))
  end
  return report
end

local accounts = {}
for _, id in ipairs(call('SMEMBERS', 'accounts')) do table.insert(accounts, describe(Accounts.get(id))) end
return {now = now, accounts = accounts, stores = Stores.all()}
