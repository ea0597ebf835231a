-- What the vendor is paid for. One job leads a conversion up to its end; jobs with the same bytes follow.
--
--   new -> created -> uploaded -> running -> succeeded | failed | gone
--
-- Only a new generation is ever paid for again.

local MANY_FOLLOWERS = 500
local LAUNCHED = set_of({'running', 'succeeded', 'failed', 'gone'})

local function name_of(account_id, id)
  return under(account_id, 'conversion:' .. id)
end

function Conversions.get(account_id, id)
  return Records.get(name_of(account_id, id))
end

function Conversions.of(job)
  return Conversions.get(job.account, job.conversion)
end

-- Forgets the remote task, but not the jobs, and takes on `task` instead.
function Conversions.reset(conversion, task)
  for _, field in ipairs({'remote_id', 'key', 'creating', 'unanswered', 'doubt_ends', 'error', 'refund',
                          'refund_asked', 'billed', 'payer', 'ended', 'launched'}) do
    conversion[field] = task[field]
  end
  conversion.generation, conversion.state = task.generation, task.state
  conversion.failed_earlier = task.state == 'failed' or nil
  if conversion.failed_earlier then conversion.ended = now end
end

local function found_by_walk(job)
  local text = call('HGET', under(job.account, 'found'), job.conversion)
  return text and cjson.decode(text) or nil
end

function Conversions.is_paid_for(job)
  local known = Conversions.of(job) or found_by_walk(job)
  return known ~= nil and (known.state == 'running' or known.state == 'succeeded')
end

function Conversions.join(job)
  local name = name_of(job.account, job.conversion)
  local conversion = Records.get(name)
  if not conversion then
    conversion = Records.put(name, {id = job.conversion, account = job.account, jobs = 0})
    Conversions.reset(conversion, found_by_walk(job) or {generation = 1, state = 'new'})
  end
  local receipt = job.receipt
  if receipt and conversion.jobs == 0 and conversion.state == 'new' and receipt.generation >= conversion.generation then
    Conversions.reset(conversion, {
      generation = receipt.generation, state = 'succeeded', remote_id = receipt.remote_id, billed = true,
    })
  end
  if not job.joined then
    job.joined, job.receipt, conversion.jobs = true, nil, conversion.jobs + 1
    Records.keep(name)
  end
  -- A job that was asked for before the failure shares it. Only a later one means to pay anew.
  local spent = conversion.state == 'gone' or (conversion.state == 'failed' and conversion.ended < job.asked)
  if spent and job.may_pay then
    Conversions.reset(conversion, {generation = conversion.generation + 1, state = 'new'})
  end
  return conversion
end

local function followers(conversion)
  return under(conversion.account, 'followers:' .. conversion.id)
end

function Conversions.follow(conversion, job)
  call('SADD', followers(conversion), job.id)
  -- One script steers all of them at each change, so a lane of identical files must not let in its whole backlog.
  if call('SCARD', followers(conversion)) > MANY_FOLLOWERS then Queue.rest(job) end
end

function Conversions.unfollow(conversion, job)
  call('SREM', followers(conversion), job.id)
end

-- Sorted, so that the same events always have the same outcome.
function Conversions.follower_ids(conversion)
  local ids = call('SMEMBERS', followers(conversion))
  table.sort(ids)
  return ids
end

-- A leader that only its own files hold up lets a follower that `is_fit` lead. Returns whether one does.
function Conversions.step_aside(job, is_fit)
  local conversion = Conversions.of(job)
  if conversion.leader ~= job.id or LAUNCHED[conversion.state] or Conversions.in_doubt(conversion) then return false end
  for _, id in ipairs(Conversions.follower_ids(conversion)) do
    local other = Jobs.get(id)
    if other.may_pay and not other.trouble and Flow.may_launch(other) and (not is_fit or is_fit(other)) then
      conversion.leader = id
      Flow.steer(other)
      Flow.steer(job)
      return true
    end
  end
  return false
end

local promoting = false

function Conversions.leave(job)
  if not job.joined then return end
  local conversion = Conversions.of(job)
  job.joined, conversion.jobs = nil, conversion.jobs - 1
  if conversion.jobs == 0 then Records.retire(name_of(job.account, job.conversion)) end
  if conversion.leader == job.id then
    conversion.leader = nil
    Slots.release(conversion)
  end
  -- A follower that can't lead leaves in turn. One loop serves them all, where recursion would overflow.
  if promoting then return end
  promoting = true
  for _, id in ipairs(conversion.leader and {} or Conversions.follower_ids(conversion)) do
    if conversion.leader then break end
    if call('SISMEMBER', followers(conversion), id) == 1 then Flow.steer(Jobs.get(id)) end
  end
  promoting = false
end

-- Steers every job that waits on the conversion, the leader first. If it was launched, none of them may pay again.
function Conversions.changed(conversion)
  local ids = Conversions.follower_ids(conversion)
  call('DEL', followers(conversion))
  if conversion.leader then table.insert(ids, 1, conversion.leader) end
  if LAUNCHED[conversion.state] then
    conversion.unanswered, conversion.doubt_ends = nil, nil
    for _, id in ipairs(ids) do Jobs.get(id).may_pay = nil end
    if conversion.state ~= 'running' then
      conversion.leader = nil
      Slots.release(conversion)
    end
  end
  for _, id in ipairs(ids) do Flow.steer(Jobs.get(id)) end
end

-- `unanswered` holds the fences of launches whose senders have not reported back: a frozen one can send at any time.
-- `doubt_ends` covers those whose senders gave up on an answer: such a request can land only a little later.
function Conversions.in_doubt(conversion)
  return conversion.unanswered ~= nil or conversion.doubt_ends ~= nil
end

function Conversions.in_doubt_for(job)
  local conversion = job.joined and Conversions.of(job)
  return conversion and conversion.leader == job.id and Conversions.in_doubt(conversion)
end

-- Returns whether a launch was sent under that fence.
function Conversions.close_intent(conversion, fence, refused)
  local intents, own = conversion.unanswered, tostring(fence)
  if not intents or not intents[own] then return false end
  intents[own] = nil
  if not next(intents) then conversion.unanswered = nil end
  if not refused then conversion.doubt_ends = now + 60000 end
  return true
end
