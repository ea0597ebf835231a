-- What the vendor is paid for. One job leads a conversion up to its end; jobs with the same bytes follow.
--
--   new -> created -> uploaded -> running -> succeeded | failed | gone
--
-- Only a new generation is ever paid for again, and only a job with `pay_again` starts one.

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

local function mark_paid(conversion, at)
  if conversion.paid_generation == conversion.generation then return end
  conversion.paid_generation, conversion.paid_at = conversion.generation, at
end

-- Forgets the remote task, but not the jobs, and takes on `task` instead.
function Conversions.reset(conversion, task)
  for _, field in ipairs({'remote_id', 'key', 'creating', 'unanswered', 'doubt_ends', 'error', 'refund', 'refund_asked',
                          'ended', 'launched', 'start_timeout', 'stores', 'warnings', 'delivered', 'missing'}) do
    conversion[field] = task[field]
  end
  if task.generation ~= conversion.generation then conversion.billed, conversion.payment = nil, nil end
  conversion.generation, conversion.state = task.generation, task.state
  conversion.failed_earlier = task.state == 'failed' or nil
  if conversion.failed_earlier then conversion.ended = task.paid_at or now end
  if LAUNCHED[task.state] then mark_paid(conversion, task.paid_at or 0) end
end

function Conversions.renew(conversion)
  Conversions.reset(conversion, {generation = conversion.generation + 1, state = 'new'})
end

-- The job's conversion, or else the task that the last walk found for it.
function Conversions.known(job)
  if Conversions.of(job) then return Conversions.of(job) end
  local text = call('HGET', under(job.account, 'found'), job.conversion)
  return text and cjson.decode(text) or nil
end

-- When the job's content was last paid for, if it ever was. 0 is an unknown time.
function Conversions.paid_at(job)
  local known = Conversions.known(job)
  return known and (known.paid_at or (LAUNCHED[known.state] and 0)) or nil
end

-- Whether there is a task whose result can be asked for.
function Conversions.can_be_asked_for(job)
  local known = Conversions.known(job)
  return known ~= nil and LAUNCHED[known.state] and known.state ~= 'failed'
end

local function open(job)
  local conversion = Conversions.of(job)
  if not conversion then
    local task = Conversions.known(job) or {generation = 1, state = 'new'}
    conversion = Records.put(name_of(job.account, job.conversion), {id = job.conversion, account = job.account, jobs = 0})
    Conversions.reset(conversion, task)
  end
  conversion.uploads_only = job.upload == true and conversion.uploads_only ~= false
  return conversion
end

-- Takes in a payment that a receipt or the store proves, unless the ledger knows as much. Returns whether it was news.
function Conversions.adopt(job, proof)
  local conversion = open(job)
  local newer = proof.generation > conversion.generation
    or (proof.generation == conversion.generation and not LAUNCHED[conversion.state])
  local news = newer and conversion.state ~= 'running' and not Conversions.in_doubt(conversion)
  if news then
    Conversions.reset(conversion, {
      generation = proof.generation, state = 'succeeded', remote_id = proof.remote_id, paid_at = proof.paid_at,
    })
    -- A payment since the job began is its own, which Redis has lost.
    conversion.billed = conversion.billed or (proof.paid_at or 0) < (job.asked or math.huge) or nil
  end
  conversion.output = proof.output or conversion.output
  if proof.output and proof.remote_id == conversion.remote_id then conversion.delivered = true end
  if news then Conversions.changed(conversion) end
  if conversion.jobs == 0 then Records.retire(name_of(job.account, job.conversion)) end
  return news
end

-- A task that was given up may only have been out of sight. It is read again as a launch in doubt is.
function Conversions.ask_again(job)
  local conversion = Conversions.of(job)
  if conversion and conversion.state == 'gone' then
    conversion.state, conversion.doubt_ends, conversion.ended = 'uploaded', now, nil
  end
end

function Conversions.join(job)
  local conversion = open(job)
  if not job.joined then
    job.joined, conversion.jobs = true, conversion.jobs + 1
    Records.keep(name_of(job.account, job.conversion))
  end
  -- A job that was asked for before the failure shares it.
  local spent = conversion.state == 'gone' or (conversion.state == 'failed' and conversion.ended < job.asked)
  if spent and Jobs.may_pay(job) then Conversions.renew(conversion) end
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

-- A leader that only its own files hold up lets a follower lead. Returns whether one does.
function Conversions.step_aside(job)
  local conversion = Conversions.of(job)
  if conversion.leader ~= job.id or LAUNCHED[conversion.state] or Conversions.in_doubt(conversion) then return false end
  for _, id in ipairs(Conversions.follower_ids(conversion)) do
    local other = Jobs.get(id)
    if not other.trouble and Flow.may_launch(other) then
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

-- Steers every job that waits on the conversion, the leader first.
function Conversions.changed(conversion)
  local ids = Conversions.follower_ids(conversion)
  call('DEL', followers(conversion))
  if conversion.leader then table.insert(ids, 1, conversion.leader) end
  if LAUNCHED[conversion.state] then
    conversion.unanswered, conversion.doubt_ends = nil, nil
    mark_paid(conversion, now)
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
