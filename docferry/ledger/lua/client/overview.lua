-- How every account stands. Changes nothing.
--
-- In:  history: whether to include the last hour's use of the slots.
-- Out: an Overview; see model/records.py.
-- Uses: Accounts, Constants, Conversions, Jobs, Outbox, Progress, Stores, Watch

local SHOWN, TROUBLED_READ = 20, 200

local function describe(account)
  local report = {
    record = account, waiting_since = now, counts = {}, holders = {}, troubled = {}, history = {},
    reconciled = Accounts.is_reconciled(account), survey = Watch.survey(account), slowest = Progress.slowest(account),
    troubled_count = call('ZCARD', under(account.id, 'troubled')),
    unsaved = call('SCARD', under(account.id, 'unsaved')),
    backlogs = Outbox.backlogs(account.id),
    samples = call('LRANGE', under(account.id, 'samples'), 0, -1),
  }
  report.backlogs.erasure = Stores.erasures_owed(account.id)
  for _, status in ipairs(Constants.STATUSES) do
    local name = under(account.id, 'jobs:' .. status)
    report.counts[status] = call('ZCARD', name)
    local oldest = (status == 'queued' or status == 'staging' or status == 'ready') and call('ZRANGE', name, 0, 0)[1]
    if oldest then report.waiting_since = math.min(report.waiting_since, Jobs.get(oldest).asked) end
    if oldest and status == 'queued' then report.oldest_queued = Jobs.get(oldest) end
  end
  for _, id in ipairs(call('SMEMBERS', under(account.id, 'tokens'))) do
    local conversion = Conversions.get(account.id, id)
    table.insert(report.holders, {job = Jobs.get(conversion.leader), since = conversion.launched or now})
  end
  -- Beyond the first few, one for each further output folder, so that one broken folder doesn't hide another.
  local folders = {}
  for index, id in ipairs(call('ZRANGE', under(account.id, 'troubled'), 0, TROUBLED_READ - 1)) do
    local job = Jobs.get(id)
    if index <= SHOWN or (not folders[job.out] and #report.troubled < 2 * SHOWN) then
      table.insert(report.troubled, job)
    end
    folders[job.out] = true
  end
  for _, sample in ipairs(args.history and call('LRANGE', under(account.id, 'history'), 0, -1) or {}) do
    table.insert(report.history, cjson.decode(sample))
  end
  return report
end

local accounts = {}
for _, id in ipairs(call('SMEMBERS', 'accounts')) do table.insert(accounts, describe(Accounts.get(id))) end
local stores = {}
for _, store in pairs(Stores.all()) do table.insert(stores, lasts(store) and store or nil) end
return {now = now, accounts = accounts, stores = stores}
