-- What recent conversions say of the next ones. A pace is in milliseconds a page, and is nil until a task has ended.
-- Uses: Conversions, Jobs, Shares

-- More jobs than this are not dealt to the slots one by one, but spread over them.
local DEALT = 8

local function samples(account)
  local paces = call('LRANGE', under(account.id, 'samples'), 0, -1)
  for index, pace in ipairs(paces) do paces[index] = tonumber(pace) end
  table.sort(paces)
  return paces
end

-- When times don't follow page counts, this is low.
function Timings.quickest(account)
  local paces = samples(account)
  -- The fewer the samples, the likelier that the next task beats them all.
  return paces[1] and paces[1] * (1 - 0.4 / #paces)
end

function Timings.usual(account)
  local paces = samples(account)
  return paces[1] and (paces[math.ceil(#paces / 2)] + paces[math.floor(#paces / 2) + 1]) / 2
end

-- A task that is late is taken to need a little longer.
function Timings.time_left(job, pace)
  local whole = pace * Shares.weight(job)
  return math.max((Conversions.of(job).launched or now) + whole - now, whole / 20)
end

-- How long each slot stays busy, the shortest first. Nothing is known of the slots that other programs hold.
function Timings.busy_for(account, pace)
  local times = {}
  for _, id in ipairs(call('SMEMBERS', under(account.id, 'tokens'))) do
    table.insert(times, Timings.time_left(Jobs.listed(Conversions.listed(account.id, id).leader), pace))
  end
  for _ = #times + 1, account.slots do table.insert(times, 0) end
  table.sort(times)
  return times
end

-- How long a job waits for a slot behind jobs of these sizes, in this order, and `pages` more.
function Timings.wait(busy_for, pace, sizes, pages)
  local times = {unpack(busy_for)}
  for place, size in ipairs(sizes) do
    if place > DEALT then
      pages = pages + size
    else
      times[1] = times[1] + pace * size
      table.sort(times)
    end
  end
  local work = pace * pages
  for slot, time in ipairs(times) do
    work = work + time
    if slot == #times or work / slot <= times[slot + 1] then return work / slot end
  end
end
