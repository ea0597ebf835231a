-- Changes nothing. Like every script, it runs only once the ledger has been migrated and mended.
--
-- In:  nothing.
-- Out: the time.

return now
