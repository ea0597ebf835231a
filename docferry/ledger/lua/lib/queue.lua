-- The backlog. A lane holds a share's queued jobs for one output folder: those of one batch, or its single jobs.
--
-- A single job gets its rank when it arrives. A batch's jobs get theirs one after another, as they leave the lane.
-- Uses: Accounts, Jobs, Records, Shares, Tenants, WakeUps

local function lane_of(job)
  return table.concat({Shares.name_of(job), job.batch or '', job.out_id}, ':')
end

local function key(job, part)
  return under(job.account, 'queue:' .. lane_of(job) .. part)
end

local function lanes_key(share)
  return under(share.account, 'share:' .. share.name .. ':lanes')
end

-- Members of equal score sort as text, which this makes the order of submission.
local function member(job)
  return ('%010x'):format(job.seq) .. job.id
end

local function first_in(name)
  local first = call('ZRANGE', name, 0, 0)[1]
  return first and Jobs.get(first:sub(11))
end

local function first_lane(share)
  local first = call('ZRANGE', lanes_key(share), 0, 0, 'WITHSCORES')
  return first[1] and first_in(under(share.account, 'queue:' .. first[1])), tonumber(first[2])
end

-- How many pages wait in a batch's lane, and the rank of the last job that left it.
local function batch_lane(job)
  if Records.get(key(job, ':batch')) then return Records.get(key(job, ':batch')) end
  local share = Shares.of(job)
  local lane = {pages = 0, rank = share.clock}
  for _, staged in ipairs(share.staged) do
    if staged.lane == lane_of(job) then lane.rank = math.max(lane.rank, staged.rank) end
  end
  return Records.put(key(job, ':batch'), lane)
end

-- A lane closes while many of its jobs are snoozed, or one lasting fault would churn through the whole backlog.
local function review(job)
  local share, first = Shares.of(job), first_in(key(job, ''))
  if first and call('SCARD', key(job, ':snoozed')) < 4 * Accounts.get(job.account).slots then
    local rank = job.batch and batch_lane(job).rank + Shares.weight(first) or first.rank
    call('ZADD', lanes_key(share), rank, lane_of(job))
  else
    call('ZREM', lanes_key(share), lane_of(job))
    if job.batch and not first then Records.delete(key(job, ':batch')) end
  end
  local head, rank = first_lane(share)
  Shares.set_head(share, head and {rank = rank, pages = Shares.weight(head)})
end

function Queue.add(job)
  Jobs.set_status(job, 'queued')
  job.step, job.lifted = nil, nil
  if job.cancel or job.deadline then
    call('ZADD', under(job.account, 'deadlines'), job.cancel and 0 or job.deadline, job.id)
    WakeUps.set('dispatcher', 'deadline', job.deadline)
  end
  if job.paused then return end
  -- A single job that comes back keeps the time that it has waited.
  job.rank = not job.batch and math.min(job.rank or math.huge, Shares.of(job).clock + Shares.weight(job)) or nil
  if call('ZADD', key(job, ''), job.rank or 0, member(job)) == 1 and job.batch then
    call('ZADD', key(job, ':longest'), -job.pages, member(job))
    batch_lane(job).pages = batch_lane(job).pages + job.pages
  end
  review(job)
end

function Queue.count_as_snoozed(job)
  call('SADD', key(job, ':snoozed'), job.id)
  review(job)
end

function Queue.remove(job)
  if job.status ~= 'queued' then
    if call('SREM', key(job, ':snoozed'), job.id) == 1 then review(job) end
  elseif call('ZREM', key(job, ''), member(job)) == 1 then
    if job.batch then
      call('ZREM', key(job, ':longest'), member(job))
      batch_lane(job).pages = batch_lane(job).pages - job.pages
    end
    review(job)
  end
end

-- A batch goes in the given order, so that first results come early, until its longest book must start for it to end
-- evenly on all slots.
local function next_of_batch(job, account)
  local longest, batch = first_in(key(job, ':longest')), Records.get('batch:' .. job.batch)
  return batch and batch.sealed and longest.pages * account.slots >= batch_lane(job).pages and longest or job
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
  return best and Shares.get(account.id, best), best_tag
end

-- The next job and its tag, among the shares that a live worker will serve.
function Queue.head(account)
  local share, tag = first_share(account)
  while tag and not Tenants.may_stage(account.id, share.tenant_id) do
    Shares.cap(share)
    share, tag = first_share(account)
  end
  local job = share and first_lane(share)
  return job and (job.batch and next_of_batch(job, account) or job), tag
end

-- The head is about to leave the queue.
function Queue.rank(job)
  if not job.batch then return end
  job.rank = batch_lane(job).rank + Shares.weight(job)
  batch_lane(job).rank = job.rank
end

function Queue.enter_window(job)
  Shares.enter_window(job, job.batch and lane_of(job))
end

-- The job is given a slot.
function Queue.charge(job)
  local singles = job.batch and 0 or math.max(call('ZCARD', key(job, '')) - 1, 0)
  Shares.charge(job, call('ZCARD', lanes_key(Shares.of(job))) + singles)
end
