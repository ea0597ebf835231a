-- The embedded Redis has just been started, so no worker of its last run is alive.
--
-- In:  clean_run_id, if the last run was stopped cleanly: it lost nothing, and this run continues its epoch;
--      mending, which lets this script run before the ledger is mended.
-- Out: this run's id.
-- Uses: Accounts, Records

local record = Records.get('epoch')
if record and record.run_id == args.clean_run_id then record.run_id = run_id end

for _, id in ipairs(call('SMEMBERS', 'accounts')) do
  local account = Accounts.get(id)
  if account then account.workers, account.duty = {}, nil end
end
return run_id
