-- An epoch is a stretch of time in which Redis has lost no write. It ends when Redis's run_id changes or its data goes.
-- Uses: Constants, Records

local current

-- The stored epoch, unless it has ended.
function Epoch.unbroken()
  if not current then
    local record = Records.get('epoch')
    current = record and record.run_id == run_id and record or nil
  end
  return current
end

function Epoch.current()
  if not Epoch.unbroken() then
    current = Records.put('epoch', {run_id = run_id, id = run_id .. now, first = call('INCR', 'sequence')})
    call('SETNX', 'format', Constants.FORMAT)
  end
  return current
end

-- Whether the job was recorded in this epoch, so that Redis has lost nothing that it did.
function Epoch.has_all_of(job)
  return Epoch.unbroken() ~= nil and (job.seq or math.huge) > Epoch.unbroken().first
end
