-- A worker's word on its store, which also says that the worker is alive to deliver from it.
--
-- In:  id; store = {host, location, accounts, trouble, and its figures}.
-- Out: the count of changes to all stores.
-- Uses: Records, Stores, WakeUps

local PRESENCE, FORGET_AFTER = 30000, 30 * 86400000

local stores = Records.put('stores', Stores.all())
local earlier = stores[args.id]
args.store.ends = now + PRESENCE
stores[args.id] = args.store
for id, store in pairs(stores) do
  -- Containers come and go under new names. Only what a message may need of them stays, and not for ever.
  local remnant = store.ends > now - FORGET_AFTER and {host = store.host, ends = store.ends} or nil
  if not lasts(store) then stores[id] = remnant end
end
if earlier and earlier.trouble and not args.store.trouble then WakeUps.set('dispatcher', 'store', now) end
return tonumber(call('GET', 'store_changes') or 0)
