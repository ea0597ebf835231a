#!lua flags=no-writes
-- What the ledger needs of the results in a store.
--
-- In:  results, each {account, conversion, proof}.
-- Out: for each, its Use; see conversion.py.
-- Uses: Conversions, Indexes

local function use_of(kept)
  local conversion, proof = Conversions.get(kept.account, kept.conversion), kept.proof
  if proof.generation >= (conversion and conversion.generation or 1) then
    if conversion and conversion.jobs > 0 then return 'awaited' end
    local ids = Indexes.jobs_near(kept.conversion)
    for _, id in ipairs(conversion and conversion.whole and Indexes.jobs_near(conversion.whole) or {}) do with(ids, id) end
    -- Only a finished job has a retention time.
    for _, id in ipairs(ids) do
      if not call('ZSCORE', 'expiry', 'job:' .. id) then return 'awaited' end
    end
    if ids[1] and conversion and not conversion.delivered then return 'only_copy' end
  end
  local name = kept.account .. '/' .. kept.conversion .. '/'
  local times = call('ZMSCORE', 'discarded', name .. proof.remote_id, name .. 'generation-' .. proof.generation)
  return (times[1] or times[2]) and 'discarded' or 'spare'
end

local uses = {}
for index, kept in ipairs(args.results) do uses[index] = use_of(kept) end
return uses
