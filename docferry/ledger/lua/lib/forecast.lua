-- What stands between a job and its launch, if nothing else arrives. It only reads.
--
-- The front of the job's lane and the window are counted job by job. The rest is reckoned from samples of a fixed size,
-- each read once in a script, so the cost doesn't grow with the backlog.
-- Uses: Accounts, Conversions, Jobs, Queue, Shares, Splits, Tenants, Timings, Tokens, Waiting

local OWN_LANE, OTHER_LANE, LANES, SHARES = 64, 4, 4, 16

local remembered = {}

local function once(name, read)
  if remembered[name] == nil then remembered[name] = read() or false end
  return remembered[name]
end

local function outline(share, lane, depth)
  return once(share.account .. lane .. depth, function() return Queue.outline(share, lane, depth) end)
end

-- An even sample of a sorted set's members with their scores, and how many members each stands for.
local function sample(name, first, count, size)
  local members, taken = {}, math.min(count, size)
  for index = 0, taken - 1 do
    local at = first + math.floor(index * count / taken)
    local found = call('ZRANGE', name, at, at, 'WITHSCORES')
    table.insert(members, {name = found[1], score = tonumber(found[2])})
  end
  return {members = members, stands_for = count / math.max(taken, 1)}
end

local function lanes_of(share)
  local name = Queue.lanes_key(share)
  return once(name, function() return sample(name, 0, call('ZCARD', name), LANES) end)
end

local function add(ahead, jobs, pages)
  ahead.jobs, ahead.pages = ahead.jobs + jobs, ahead.pages + pages
end

-- Adds the first `count` jobs of a lane.
local function add_front(ahead, lane, count)
  local known = math.min(count, #lane.sizes)
  for place = 1, known do table.insert(ahead.sizes, lane.sizes[place]) end
  add(ahead, count - known, (count - known) * lane.later_size)
end

local function total_pages(ahead)
  local pages = ahead.pages
  for _, size in ipairs(ahead.sizes) do pages = pages + size end
  return pages
end

local function add_other_lanes(ahead, share, own, rank)
  local lanes = lanes_of(share)
  for _, each in ipairs(lanes.members) do
    if each.name ~= own and each.score <= rank then
      local lane = outline(share, each.name, OTHER_LANE)
      local size = lane.pages / lane.count
      local count = lane.rank and math.min(math.max(math.floor((rank - lane.rank) / size), 1), lane.count)
        or call('ZCOUNT', lane.key, '-inf', rank)
      add(ahead, count * lanes.stands_for, count * size * lanes.stands_for)
    end
  end
end

local function queued_in(share)
  return once(share.account .. share.name, function()
    local all, lanes = {jobs = 0, pages = 0}, lanes_of(share)
    for _, each in ipairs(lanes.members) do
      local lane = outline(share, each.name, OTHER_LANE)
      add(all, lane.count * lanes.stands_for, lane.pages * lanes.stands_for)
    end
    return all
  end)
end

-- A share whose next job has a lower tag is served until it reaches this one, or has nothing left.
local function add_other_shares(ahead, own, tag)
  local name = under(own.account, 'shares:' .. own.owner)
  for priority = 0, own.priority do
    local from, to = Shares.score(priority, 0), '(' .. Shares.score(priority + 1, 0)
    local shares = once(name .. priority, function()
      return sample(name, call('ZCOUNT', name, '-inf', '(' .. from), call('ZCOUNT', name, from, to), SHARES)
    end)
    local limit = Shares.score(own.priority, tag)
    for _, each in ipairs(shares.members) do
      if each.name ~= own.name and (each.score < limit or (each.score == limit and each.name < own.name)) then
        local all = queued_in(Shares.get(own.account, each.name))
        local size = all.pages / all.jobs
        local count = math.min(1 + math.floor((limit - each.score) / size), all.jobs) * shares.stands_for
        add(ahead, count, count * size)
      end
    end
  end
end

local function window_of(account_id)
  return once(account_id .. 'window', function()
    local window, flat = {}, call('ZRANGE', under(account_id, 'window'), 0, -1, 'WITHSCORES')
    for index = 1, #flat, 2 do
      local pages = Shares.weight(Jobs.get(flat[index]))
      table.insert(window, {id = flat[index], score = tonumber(flat[index + 1]), pages = pages})
    end
    return window
  end)
end

-- The sizes of the window's jobs up to that score, or up to that job.
local function staged_before(account_id, score, id)
  local sizes = {}
  for _, each in ipairs(window_of(account_id)) do
    if each.score > score or each.id == id then break end
    table.insert(sizes, each.pages)
  end
  return sizes
end

local function ahead_of_queued(job)
  local share, own = Shares.get(job.account, Jobs.share_of(job)), {sizes = {}, jobs = 0, pages = 0}
  local name = Jobs.lane_of(job)
  if not share then return nil end
  local lane = outline(share, name, Jobs.group_of(job) and OWN_LANE or 4 * OTHER_LANE)
  add_front(own, lane, lane.places[job.id] or Queue.place_of(job))
  local rank = job.rank or lane.rank + total_pages(own) + Shares.weight(job)
  add_other_lanes(own, share, name, rank)
  local pages = total_pages(own)
  for _, staged in ipairs(share.staged) do pages = pages + (staged.rank <= rank and staged.pages or 0) end
  local tag = share.served + pages + Shares.weight(job)
  local ahead = {sizes = staged_before(job.account, Shares.score(job.priority, tag)), of_tenant = pages}
  ahead.jobs, ahead.pages = own.jobs, own.pages
  for _, size in ipairs(own.sizes) do table.insert(ahead.sizes, size) end
  add_other_shares(ahead, share, tag)
  return ahead
end

-- The jobs before it: some by their `sizes`, and `jobs` more with `pages` among them. Nil if it isn't in line.
local function ahead_of(job)
  if job.status == 'queued' then return not Waiting.pause_of(job) and ahead_of_queued(job) end
  if call('ZSCORE', under(job.account, 'window'), job.id) then
    return {sizes = staged_before(job.account, math.huge, job.id), jobs = 0, pages = 0}
  end
end

-- `position` is 1 for the next job to be launched. `eta` is the milliseconds until its conversion ends.
local function forecast_of(job)
  local conversion = job.joined and Conversions.of(job)
  job = conversion and conversion.leader and Jobs.get(conversion.leader) or job
  local account = Accounts.get(job.account)
  local pace = once(account.id .. 'pace', function() return Timings.usual(account) end)
  if job.status == 'downloading' then return {eta = not job.trouble and 0 or nil} end
  if job.status == 'running' or (conversion and Tokens.is_held_by(conversion)) then
    return {eta = pace and Timings.time_left(job, pace) or nil}
  end
  local ahead = ahead_of(job)
  if not ahead then return {} end
  local forecast = {position = #ahead.sizes + math.floor(ahead.jobs + 0.5) + 1}
  local blocker = Waiting.reason(job, 'spend')
  if pace and (not blocker or blocker.code == 'tenant_limit') then
    local busy_for = once(account.id .. 'busy', function() return Timings.busy_for(account, pace) end)
    local most = (Tenants.get(job.tenant_id) or {}).max_running or math.huge
    local wait = math.max(Timings.wait(busy_for, pace, ahead.sizes, ahead.pages), pace * (ahead.of_tenant or 0) / most)
    forecast.eta = wait + pace * Shares.weight(job)
  end
  return forecast
end

-- A job in parts stands where its first part does, and ends with its last.
local function outlook_of_parts(job, with_forecast)
  local open, outlook, pages_done = Splits.open_jobs(job), {blocker = Waiting.pause_of(job)}, 0
  for _, part_job in ipairs(open) do
    local own = Forecast.outlook(part_job, with_forecast and (part_job == open[1] or part_job == open[#open]))
    outlook.blocker, outlook.trouble = outlook.blocker or own.blocker, outlook.trouble or part_job.trouble
    outlook.position, outlook.eta = part_job == open[1] and own.position or outlook.position, own.eta
    pages_done = pages_done + math.min(own.progress and own.progress.pages_done or 0, part_job.pages)
  end
  outlook.progress = {pages_done = pages_done, pages = job.pages}
  return outlook
end

-- What a caller is told of an unfinished job beside its record; see model/records.py.
function Forecast.outlook(job, with_forecast)
  if not job or Jobs.is_finished(job) then return {} end
  local outlook
  if job.turn == 'in_parts' then
    outlook = outlook_of_parts(job, with_forecast)
  else
    outlook = with_forecast and forecast_of(job) or {}
    outlook.blocker, outlook.progress = Waiting.reason(job), job.status == 'running' and Conversions.of(job).progress or nil
  end
  outlook.at, outlook.paused = now, Waiting.pause_of(job) ~= nil
  return outlook
end
