-- A worker has stopped, so the jobs that only it would launch go no further.
--
-- In:  account id, worker id.
-- Out: nothing.
-- Uses: Accounts

local account = Accounts.get(args.account)
if not account then return end
account.workers[args.worker] = nil
if account.duty and account.duty.worker == args.worker then account.duty = nil end
