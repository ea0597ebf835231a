-- For docferry.testing, between tests: deletes the whole ledger. What ties running workers to their queues stays.
--
-- In:  nothing.
-- Out: nothing.

local changes = tonumber(call('GET', 'store_changes') or 0)
for _, key in ipairs(call('KEYS', '*')) do
  if not key:find(prefix .. 'broker:_kombu.', 1, true) then redis.call('DEL', key) end
end
-- So that the worker measures its store again, and checks in.
call('SET', 'store_changes', changes + 1)
call('PUBLISH', 'wake:store', '')
call('PUBLISH', 'wake:dispatcher', '')
