-- What the workers say of their stores. Workers on several hosts may each have their own.
-- Uses: Records

local LAST_WRITE = 2000

function Stores.all()
  return Records.get('stores') or {}
end

function Stores.serves(id, account_id)
  local store = Stores.all()[id]
  return lasts(store) and set_of(store.accounts)[account_id]
end

function Stores.expect(conversion)
  if conversion.stores or conversion.delivered then return end
  call('SADD', under(conversion.account, 'unsaved'), conversion.id)
end

function Stores.stop_expecting(conversion)
  call('SREM', under(conversion.account, 'unsaved'), conversion.id)
end

-- Why no store can take another result, if none can.
-- Until a worker that has just started has measured its store, the last word on any store stands.
function Stores.lack_of_room(account)
  local trouble
  for id, store in pairs(Stores.all()) do
    if Stores.serves(id, account.id) and not store.trouble then return nil end
    if store.trouble and set_of(store.accounts)[account.id] then trouble = store.trouble end
  end
  return trouble
end

function Stores.changed()
  call('INCR', 'store_changes')
end

function Stores.discard(conversion)
  if not conversion.stores then return end
  call('ZADD', 'discarded', now, table.concat({conversion.account, conversion.id, conversion.remote_id}, '/'))
  Stores.changed()
end

-- Lists files to delete; see model/erasure.py. A `busy` worker may be past its last check of the lease that it lost.
function Stores.erase(files, busy)
  call('ZADD', 'erasures', busy and now + LAST_WRITE or now, cjson.encode(files))
  Stores.changed()
end

-- The caller deletes them from its own store at once, and each worker from any other.
function Stores.erase_results(conversion, busy)
  for generation = 1, conversion.generation do
    call('ZADD', 'discarded', now, table.concat({conversion.account, conversion.id, 'generation-' .. generation}, '/'))
  end
  Stores.erase({account = conversion.account, conversion = conversion.id, generation = conversion.generation}, busy)
end
