#!lua flags=no-writes
-- The tasks of some conversions, as far as the ledger or the last reconciling knows them.
--
-- In:  account id, conversions (ids).
-- Out: for each, the id of its task if that has succeeded, or false.
-- Uses: Conversions

local tasks = {}
for index, id in ipairs(args.conversions) do
  local known = Conversions.known({account = args.account, conversion = id}) or {}
  tasks[index] = known.state == 'succeeded' and known.remote_id
end
return tasks
