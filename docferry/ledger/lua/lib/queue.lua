-- The backlog. A lane holds a share's queued jobs for one output folder: those of one batch, or its single jobs.
--
-- A single job's parts are queued as a batch is, and a batch's job keeps its place for its parts.
-- A single job gets its rank when it arrives. A batch's jobs get theirs one after another, as they leave the lane.
-- Uses: Accounts, Jobs, Records, Shares, Waiting, WakeUps

local JUST_BEFORE, PARKED_PER_SCRIPT = 0.01, 200

local function key(job, part)
  return under(job.account, 'queue:' .. Jobs.lane_of(job) .. part)
end

function Queue.lanes_key(share)
  return under(share.account, 'share:' .. share.name .. ':lanes')
end

-- Members of equal score sort as text, which this makes the order of submission.
local function member(job)
  return ('%010x'):format((job.whole and Jobs.listed(job.whole) or job).seq) .. job.id
end

local function first_in(name)
  local first = call('ZRANGE', name, 0, 0)[1]
  return first and Jobs.listed(first:sub(11))
end

local function first_lane(share)
  local first = call('ZRANGE', Queue.lanes_key(share), 0, 0, 'WITHSCORES')
  return first[1] and first_in(under(share.account, 'queue:' .. first[1])), tonumber(first[2])
end

-- How many pages wait in a batch's lane, and the rank of the last job that left it.
local function batch_lane(job)
  local name = key(job, ':batch')
  if Records.get(name) then return Records.get(name) end
  local share = Shares.of(job)
  local lane = {pages = 0, rank = share.clock}
  for _, staged in ipairs(share.staged) do
    if staged.lane == Jobs.lane_of(job) then lane.rank = math.max(lane.rank, staged.rank) end
  end
  return Records.put(name, lane)
end

-- Files the job's lane under its first job's rank, unless the lane is empty, backed up or to be `closed`.
local function review(job, closed)
  local share, first = Shares.of(job), first_in(key(job, ''))
  if first and not closed and not Waiting.is_backed_up(job) then
    local rank = Jobs.group_of(job) and batch_lane(job).rank + Shares.weight(first) or first.rank
    call('ZADD', Queue.lanes_key(share), rank, Jobs.lane_of(job))
  else
    call('ZREM', Queue.lanes_key(share), Jobs.lane_of(job))
    if Jobs.group_of(job) and not first then Records.delete(key(job, ':batch')) end
  end
  local head, rank = first_lane(share)
  Shares.set_head(share, head and {rank = rank, pages = Shares.weight(head)})
end

function Queue.add(job)
  Jobs.set_status(job, 'queued')
  job.step, job.lifted = nil, nil
  if job.cancel or Jobs.deadline(job) then
    call('ZADD', under(job.account, 'deadlines'), job.cancel and 0 or job.deadline, job.id)
    WakeUps.set('dispatcher', 'deadline', job.deadline)
  end
  if job.paused then return end
  -- A single job that comes back keeps the time that it has waited.
  job.rank = not Jobs.group_of(job) and math.min(job.rank or math.huge, Shares.of(job).clock + Shares.weight(job)) or nil
  local lane, own = key(job, ''), member(job)
  if call('ZADD', lane, job.rank or 0, own) == 1 and Jobs.group_of(job) then
    local totals = batch_lane(job)
    call('ZADD', lane .. ':longest', -job.pages, own)
    totals.pages = totals.pages + job.pages
  end
  if first_in(lane) == job then review(job) end
end

function Queue.count_as_snoozed(job)
  call('SADD', key(job, ':snoozed'), job.id)
  review(job)
end

function Queue.remove(job)
  if job.status ~= 'queued' then
    if call('SREM', key(job, ':snoozed'), job.id) == 1 then review(job) end
  elseif call('ZREM', key(job, ''), member(job)) == 1 then
    if Jobs.group_of(job) then
      call('ZREM', key(job, ':longest'), member(job))
      batch_lane(job).pages = batch_lane(job).pages - job.pages
    end
    review(job)
  end
end

-- A batch goes in the given order, so that first results come early, until its longest book must start for it to end
-- evenly on all slots.
local function must_start(pages, waiting, account)
  return pages * account.slots >= waiting
end

local function next_of_batch(job, account)
  local longest = first_in(key(job, ':longest'))
  if not must_start(longest.pages, batch_lane(job).pages, account) then return job end
  -- Read last, since a batch's record grows with the batch.
  return (not job.batch or (Records.get('batch:' .. job.batch) or {}).sealed) and longest or job
end

-- Jobs that were uploaded ahead while their batch was still being recorded were chosen without regard to its later
-- books. Returns the first of them that this book must go before, if there is one.
local function first_overtaken(job, account)
  local staged, waiting, first = Shares.of(job).staged, batch_lane(job).pages, nil
  for place = #staged, 1, -1 do
    if staged[place].lane == Jobs.lane_of(job) then
      waiting = waiting + staged[place].pages
      if staged[place].pages >= job.pages or not must_start(job.pages, waiting, account) then break end
      first = staged[place]
    end
  end
  return first
end

local function first_share(account)
  local best, best_tag
  for _, worker in pairs(account.workers) do
    if Accounts.can_work(account, worker) then
      local first = call('ZRANGE', under(account.id, 'shares:' .. worker.owner), 0, 0, 'WITHSCORES')
      local tag = tonumber(first[2])
      if tag and (not best or tag < best_tag) then best, best_tag = first[1], tag end
    end
  end
  return best and Records.listed(under(account.id, 'share:' .. best)), best_tag
end

-- Takes the job's share or lane out of line, whichever its blocker holds, so that the work behind it goes on.
local function park(job, blocker)
  local is_tenants = blocker.scope:find('^tenant:')
  if is_tenants then Shares.set_aside(Shares.of(job)) else review(job, true) end
  if blocker.code == 'jobs_paused' then
    -- There may be thousands of pauses, so they aren't looked at again until one is lifted.
    blocker.lanes = with(blocker.lanes, Jobs.lane_of(job))
  else
    call('HSET', under(job.account, 'parked'), is_tenants and Jobs.share_of(job) or Jobs.lane_of(job), Jobs.lane_of(job))
  end
end

function Queue.unpark(account, lane)
  local job = first_in(under(account.id, 'queue:' .. lane))
  if not job then return end
  local share = Shares.of(job)
  if not call('ZSCORE', under(account.id, 'shares:' .. share.owner), share.name) then Shares.catch_up(share) end
  if Jobs.group_of(job) then batch_lane(job).rank = math.max(batch_lane(job).rank, share.clock) end
  review(job)
end

-- Puts back what is no longer held. One that is held in another way now is parked again when its turn comes.
function Queue.review_parked(account)
  local flat = call('HGETALL', under(account.id, 'parked'))
  for index = 1, #flat, 2 do
    local name, lane = flat[index], flat[index + 1]
    local job = first_in(under(account.id, 'queue:' .. lane))
    local blocker = job and Waiting.reason(job, 'spend')
    if not blocker or (name ~= lane and blocker.scope:find('^batch:')) then
      call('HDEL', under(account.id, 'parked'), name)
      Queue.unpark(account, lane)
    end
  end
end

-- The next job and its tag, among those that may go on.
function Queue.head(account)
  local job, tag
  for _ = 1, PARKED_PER_SCRIPT do
    local share
    share, tag = first_share(account)
    job = share and first_lane(share)
    local blocker = job and Waiting.reason(job, 'spend')
    if not blocker then break end
    if blocker.scope == 'account' then return nil end
    park(job, blocker)
    job = nil
  end
  if tag and not job then WakeUps.set('dispatcher', 'backlog', now) end
  if not (job and Jobs.group_of(job)) then return job, tag end
  job = next_of_batch(job, account)
  local overtaken = first_overtaken(job, account)
  return job, overtaken and call('ZSCORE', under(account.id, 'window'), overtaken.id) - JUST_BEFORE or tag
end

-- The head is about to leave the queue.
function Queue.rank(job)
  if not Jobs.group_of(job) then return end
  local lane, overtaken = batch_lane(job), first_overtaken(job, Accounts.get(job.account))
  lane.rank = lane.rank + Shares.weight(job)
  job.rank = overtaken and overtaken.rank - JUST_BEFORE or lane.rank
end

-- How many jobs are before this one in its lane, in the given order.
function Queue.place_of(job)
  return call('ZRANK', key(job, ''), member(job))
end

-- A lane's `count` of jobs, their `pages`, and a batch's `rank`. Of its first jobs, the `sizes` in the order in which
-- they will leave, and their `places` in that order. `later_size` is the mean of the others, a guess for single jobs.
function Queue.outline(share, name, depth)
  local lane = {key = under(share.account, 'queue:' .. name), sizes = {}, places = {}}
  local front, totals = call('ZRANGE', lane.key, 0, depth - 1), Records.get(lane.key .. ':batch')
  local scores, pages = totals and call('ZMSCORE', lane.key .. ':longest', unpack(front)), 0
  for place, each in ipairs(front) do
    local id = each:sub(11)
    front[place] = {id = id, pages = Shares.weight(totals and {pages = -scores[place]} or Jobs.get(id))}
    pages = pages + front[place].pages
  end
  lane.count, lane.rank = call('ZCARD', lane.key), totals and totals.rank
  lane.pages = totals and math.max(totals.pages, lane.count) or pages * lane.count / #front
  lane.later_size = (lane.pages - pages) / math.max(lane.count - #front, 1)
  local waiting, account = lane.pages, Accounts.get(share.account)
  while front[1] do
    local longest = 1
    for place, each in ipairs(front) do longest = each.pages > front[longest].pages and place or longest end
    local leaving = table.remove(front, totals and must_start(front[longest].pages, waiting, account) and longest or 1)
    lane.places[leaving.id], waiting = #lane.sizes, waiting - leaving.pages
    table.insert(lane.sizes, leaving.pages)
  end
  return lane
end

function Queue.enter_window(job)
  Shares.enter_window(job, Jobs.group_of(job) and Jobs.lane_of(job))
end

-- The job is given a slot.
function Queue.charge(job)
  local singles = Jobs.group_of(job) and 0 or math.max(call('ZCARD', key(job, '')) - 1, 0)
  Shares.charge(job, call('ZCARD', Queue.lanes_key(Shares.of(job))) + singles)
end
