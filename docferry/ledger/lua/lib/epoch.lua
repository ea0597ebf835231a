-- An epoch is a stretch of time in which Redis has lost no write. It ends when Redis's run_id changes or its data goes.
-- Uses: Constants, Records

local current

function Epoch.run_id()
  return redis.call('INFO', 'server'):match('run_id:(%x+)')
end

-- The stored epoch, unless it has ended.
function Epoch.unbroken()
  if not current then
    local record = Records.get('epoch')
    current = record and record.run_id == Epoch.run_id() and record or nil
  end
  return current
end

function Epoch.current()
  if not Epoch.unbroken() then
    local run_id = Epoch.run_id()
    current = Records.put('epoch', {run_id = run_id, id = run_id .. now, first = call('INCR', 'sequence')})
    call('SETNX', 'format', Constants.FORMAT)
  end
  return current
end
