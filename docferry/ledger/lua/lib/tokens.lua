-- The token bucket: one token for each slot, owned by a conversion, with no timer.
-- Uses: Accounts

function Tokens.is_held_by(conversion)
  return call('SISMEMBER', under(conversion.account, 'tokens'), conversion.id) == 1
end

function Tokens.taken(account)
  return call('SCARD', under(account.id, 'tokens'))
end

-- Ours, and other programs' tasks.
function Tokens.slots_in_use(account)
  local used = Tokens.taken(account)
  for _ in pairs(account.foreign) do used = used + 1 end
  return used
end

function Tokens.release(conversion)
  if call('SREM', under(conversion.account, 'tokens'), conversion.id) == 1 and conversion.ended then
    -- A list that was read a moment ago may still show the task, which must not pass for a stranger's.
    call('SADD', under(conversion.account, 'released'), conversion.remote_id or '')
  end
end

-- A task that turned out to be running takes its token, and no longer counts as someone else's.
function Tokens.adopt(conversion)
  local account = Accounts.get(conversion.account)
  if Tokens.is_held_by(conversion) or Tokens.taken(account) >= account.slots then return end
  call('SADD', under(account.id, 'tokens'), conversion.id)
  account.foreign[conversion.remote_id] = nil
end
