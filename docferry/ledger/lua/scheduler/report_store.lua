-- A worker's word on its store, which also says that the worker is alive to deliver from it.
--
-- In:  id; store = {host, location, accounts, trouble, and its figures}.
-- Out: the count of changes to all stores.
-- Uses: Records, Stores, WakeUps

local PRESENCE, FORGET_AFTER = 30000, 30 * 86400000

local stores = Records.put('stores', Stores.all())
local was_full = (stores[args.id] or {}).trouble
args.store.ends = now + PRESENCE
stores[args.id] = args.store
for id, store in pairs(stores) do
  -- Containers come and go under new names. Only a host's name and a lack of room stay, and not for ever.
  if not lasts(store) and not store.trouble then stores[id] = {host = store.host, ends = store.ends} end
  if store.ends < now - FORGET_AFTER then stores[id] = nil end
end
if was_full and not args.store.trouble then WakeUps.set('dispatcher', 'store', now) end
return tonumber(call('GET', 'store_changes') or 0)
