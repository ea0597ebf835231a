-- The embedded Redis has just been started, so no worker of its last run is alive.
--
-- In:  clean_run_id, if the last run was stopped cleanly: it lost nothing, and this run continues its epoch.
-- Out: this run's id.
-- Uses: Accounts, Epoch, Records

local record = Records.get('epoch')
if record and record.run_id == args.clean_run_id then record.run_id = Epoch.run_id() end

for _, id in ipairs(call('SMEMBERS', 'accounts')) do
  local account = Accounts.get(id)
  account.workers, account.duty = {}, nil
end
return Epoch.run_id()
