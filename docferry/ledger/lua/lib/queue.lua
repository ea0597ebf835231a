-- The backlog. A lane holds the queued jobs of one owner, priority, batch and output folder, and lanes go in rotation.
-- Uses: Accounts, Jobs, WakeUps

local PRIORITY_STEP = 1e13

local function lane_of(job)
  return table.concat({Jobs.owner(job), job.priority, job.batch or '', job.out_id}, ':')
end

function Queue.next_rank(job)
  return job.priority * PRIORITY_STEP + call('INCR', 'sequence')
end

-- A lane closes while many of its jobs are snoozed, or one lasting fault would churn through the whole backlog.
local function review(job, to_the_back)
  local lane, lanes = lane_of(job), under(job.account, 'lanes:' .. Jobs.owner(job))
  local snoozed = call('SCARD', under(job.account, 'resting:' .. lane))
  if call('EXISTS', under(job.account, 'lane:' .. lane)) == 0 or snoozed >= 4 * Accounts.get(job.account).slots then
    call('ZREM', lanes, lane)
  elseif to_the_back or not call('ZSCORE', lanes, lane) then
    call('ZADD', lanes, Queue.next_rank(job), lane)
  end
end

function Queue.add(job)
  Jobs.set_status(job, 'queued')
  job.step, job.rank = nil, nil
  if job.cancel or job.deadline then
    call('ZADD', under(job.account, 'deadlines'), job.cancel and 0 or job.deadline, job.id)
    WakeUps.set('dispatcher', 'deadline', job.deadline)
  end
  if job.paused then return end
  call('ZADD', under(job.account, 'lane:' .. lane_of(job)), job.seq, job.id)
  review(job)
end

function Queue.count_as_snoozed(job)
  call('SADD', under(job.account, 'resting:' .. lane_of(job)), job.id)
  review(job)
end

function Queue.remove(job)
  local queued = job.status == 'queued'
  local name = under(job.account, (queued and 'lane:' or 'resting:') .. lane_of(job))
  if call(queued and 'ZREM' or 'SREM', name, job.id) == 1 then review(job, queued) end
end

-- The next job, among the lanes that a live worker will serve.
function Queue.head(account)
  local best, best_rank
  for _, worker in pairs(account.workers) do
    if Accounts.can_work(account, worker) then
      local first = call('ZRANGE', under(account.id, 'lanes:' .. worker.owner), 0, 0, 'WITHSCORES')
      local rank = tonumber(first[2])
      if rank and (not best or rank < best_rank) then best, best_rank = first[1], rank end
    end
  end
  return best and Jobs.get(call('ZRANGE', under(account.id, 'lane:' .. best), 0, 0)[1])
end
