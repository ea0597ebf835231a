#!lua flags=no-writes
-- Like every script, this runs only once the ledger has been migrated and mended.
--
-- In:  nothing.
-- Out: the time, and the id of the epoch unless it has ended.
-- Uses: Epoch

return {now = now, epoch = (Epoch.unbroken() or {}).id}
