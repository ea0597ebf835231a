-- Takes in part of what a walk of the vendor's lists found, after Redis may have lost writes.
--
-- In:  account id, epoch, found = {conversion id -> its best task}.
-- Out: false if the walk is void or another has finished.

local account = Accounts.get(args.account)
if not account or args.epoch ~= Accounts.epoch().id or Accounts.trusted(account) then return false end

local function is_news(conversion, task)
  if task.generation ~= conversion.generation then return task.generation > conversion.generation end
  if LAUNCHED[conversion.state] then return false end
  return LAUNCHED[task.state] or (task.remote_id ~= conversion.remote_id and not Conversions.in_doubt(conversion))
end

for id, task in pairs(args.found) do
  local conversion = Conversions.get(account.id, id)
  task.paid_at = LAUNCHED[task.state] and now or nil
  if not conversion then
    call('HSET', under(account.id, 'found'), id, cjson.encode(task))
  elseif is_news(conversion, task) then
    Conversions.reset(conversion, task)
    Conversions.changed(conversion)
  end
end
return true
