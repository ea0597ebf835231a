#!lua flags=no-writes
-- Like every script, this runs only once the ledger has been migrated and mended.
--
-- In:  account, an id, unless only the time is wanted.
-- Out: the time; the id of the epoch, unless it has ended; and any blocker that keeps the account's slots free.
-- Uses: Accounts, Epoch, Waiting

local blocker = args.account and Accounts.get(args.account) and Waiting.reason({account = args.account}, 'token')
return {now = now, epoch = (Epoch.unbroken() or {}).id, blocker = blocker or nil}
