-- Takes in part of what the service's lists showed, after Redis may have lost writes.
--
-- In:  account id, epoch, found = {conversion id -> its best task}.
-- Out: whether to go on: false if the epoch has ended, or another worker has finished reconciling.
-- Uses: Accounts, Conversions, Epoch, Flow

local account = Accounts.get(args.account)
if not account or args.epoch ~= Epoch.current().id or Accounts.is_reconciled(account) then return false end

local function is_news(conversion, task)
  if task.generation ~= conversion.generation then return task.generation > conversion.generation end
  if Conversions.is_launched(conversion) then return false end
  if Conversions.is_launched(task) then return true end
  return task.remote_id ~= conversion.remote_id and not Conversions.in_doubt(conversion) and not conversion.parts
end

for id, task in pairs(args.found) do
  local conversion = Conversions.get(account.id, id)
  task.paid_at = Conversions.is_launched(task) and now or nil
  if not conversion then
    call('HSET', under(account.id, 'found'), id, cjson.encode(task))
  elseif is_news(conversion, task) then
    Conversions.replace_task(conversion, 'adopt', task)
    Flow.advance_all(conversion)
  end
end
return true
