-- Drops finished records that nobody has asked for in a while.
--
-- In:  retention.
-- Out: whether there is more to do.
-- Uses: Batches, Conversions, Indexes, Outbox, Parts, Records, Removal, Splits, Stores

local PER_SCRIPT, PART_COST = 300, 0.1
local IDLE_BATCH, DISCARDS_REMEMBERED = 3600000, 30 * 86400000

local work = 0

local function drop_batch(batch)
  work = work + PART_COST * #Parts.ids_of(batch)
  Removal.drop_batch(batch)
end

-- A file that was paid for is known for good. An upload is forgotten, and its result leaves the store.
local function drop_conversion(name, conversion)
  if conversion.paid_at and not conversion.uploads_only then return Records.keep(name) end
  -- A part lasts as long as its whole.
  if (Conversions.get(conversion.account, conversion.whole or '') or {}).parts then return Records.retire(name) end
  for _, part in ipairs(Splits.conversions(conversion)) do
    if part.jobs == 0 then call('ZADD', 'expiry', 0, Conversions.record_name(part.account, part.id)) end
  end
  Stores.discard(conversion)
  if conversion.generation == 1 then
    call('HDEL', under(conversion.account, 'found'), conversion.id)
    Indexes.remove_record(conversion.tenant_id, name)
    return Records.delete(name)
  end
  Removal.forget_conversion(conversion)
end

local function is_spent()
  return work + Records.reads() > 2 * PER_SCRIPT
end

local function older_than(name, age)
  return call('ZRANGE', name, '-inf', now - age, 'BYSCORE', 'LIMIT', 0, PER_SCRIPT)
end

local idle = older_than('idle_batches', math.min(IDLE_BATCH, args.retention))
for _, id in ipairs(idle) do
  if is_spent() then return true end
  call('ZREM', 'idle_batches', id)
  local batch = Batches.get(id)
  if batch and not batch.sealed then
    Batches.seal(batch)
  elseif batch and batch.ended then
    drop_batch(batch)
  end
end

local expired = older_than('expiry', args.retention)
for _, name in ipairs(expired) do
  if is_spent() then return true end
  local record = Records.get(name)
  if not record or name:find('^canvas:') then
    Records.delete(name)
  elseif record.erased then
    Removal.erase_job(record)
  elseif name:find('^job:') then
    Indexes.remove_job(record)
    Outbox.delete_source(record)
    Outbox.delete_temporary_out(record)
    Removal.drop(name, record)
  elseif name:find('^batch:') then
    drop_batch(record)
  else
    drop_conversion(name, record)
  end
end
call('ZREMRANGEBYSCORE', 'discarded', '-inf', now - math.max(args.retention, DISCARDS_REMEMBERED))
return Batches.catch_up() or #idle == PER_SCRIPT or #expired == PER_SCRIPT
