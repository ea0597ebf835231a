-- Wakes the workers' loops when something is due before their next regular look.

local reasons = {dispatcher = {}, outbox = {}}

-- A later call for the same reason replaces the earlier one, and one without a time withdraws it.
function WakeUps.set(loop, reason, at)
  reasons[loop][reason] = at and at < now + 1000 or nil
end

function WakeUps.publish()
  for loop, wanted in pairs(reasons) do
    if next(wanted) then call('PUBLISH', 'wake:' .. loop, '') end
  end
end
