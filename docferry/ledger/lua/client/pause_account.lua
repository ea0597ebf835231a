-- Stops or resumes create, upload and launch for an account. Paid results are collected either way.
--
-- In:  account, paused.
-- Out: nothing.
-- Uses: Accounts, Breaker, Slots

local account = Accounts.open(args.account)
account.paused = args.paused and (account.paused or now) or nil
if not args.paused and account.no_credit then account.no_credit.ends = now end
if not args.paused then Breaker.close(account) end
Slots.fill(account)
