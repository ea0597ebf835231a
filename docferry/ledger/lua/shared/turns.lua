-- Whose turn it is. A job with a step to run is due, then sent, then leased; its fence names the present turn.

local LEASE, RESEND_AFTER = 5000, 3000
local STEPS = {'create', 'upload', 'launch', 'poll', 'download'}
local QUEUE_OF = {create = 'control', upload = 'upload', launch = 'control', poll = 'control', download = 'download'}
local STEP_BUCKETS = {10, 50, 250, 1000, 5000, 30000, 300000}

-- Fences follow the clock, so that they keep rising even when Redis has lost the job.
function Turns.raise_fence(job)
  job.fence = math.max((job.fence or 0) + 1, now)
end

function Turns.look_again(job, at)
  call('ZADD', under(job.account, 'due'), at, job.id)
end

function Turns.revoke(job)
  if not job.step then return end
  Turns.raise_fence(job)
  job.turn, job.queue, job.sent, job.claimed, job.claimed_with, job.watched = nil, nil, nil, nil, nil, nil
  call('ZREM', under(job.account, 'due'), job.id)
end

function Turns.schedule(job, step, delay)
  job.step = step
  Turns.revoke(job)
  Turns.look_again(job, now + (delay or 0))
  ring(job.id, now + (delay or 0))
end

-- Messages go to the workers whose key created the task, while there are any: another user's key can't see it.
-- A result that only one host's store still has is delivered from that host.
function Turns.route(job, sender_key)
  if job.step == 'download' and job.store and Stores.serves(job.store, job.account) then
    return job.account .. '.store-' .. job.store
  end
  local key = Conversions.of(job).key
  if not key or not Accounts.served_with(Accounts.get(job.account), 'key', key) then key = sender_key end
  return job.account .. '.' .. key
end

function Turns.queue(job, route)
  return route .. '.' .. QUEUE_OF[job.step]
end

function Turns.send(job, route)
  job.turn, job.queue, job.sent, job.watched = 'sent', Turns.queue(job, route), now, nil
  Turns.look_again(job, now + RESEND_AFTER)
  ring(job.id, nil)
  return {job = job.id, fence = job.fence, step = job.step, route = route, name = job.name}
end

-- The job, if the caller still holds its lease.
function Turns.leased()
  local job = Jobs.get(args.job)
  if job and job.turn == 'leased' and job.fence == args.fence then return job end
end

local function time_step(step, took)
  local bucket = '+Inf'
  for _, bound in ipairs(STEP_BUCKETS) do
    if took <= bound then bucket = bound; break end
  end
  count('step_bucket:' .. step .. ':' .. bucket, 1)
  count('step_ms:' .. step, took)
end

-- Ends the caller's step with `change(job, conversion, account)`, unless its lease is gone.
-- The reply has the next fence if the chain's next step can run at once; otherwise the chain ends.
function Turns.complete(change)
  local job = Turns.leased()
  if not job then return {stale = true} end
  local account, step, queue = Accounts.get(job.account), job.step, job.queue
  time_step(step, now - job.claimed)
  change(job, Conversions.of(job), account)
  Slots.fill(account)
  local due = tonumber(call('ZSCORE', under(account.id, 'due'), job.id))
  local reply = {status = job.status}
  for position, name in ipairs(STEPS) do
    if name == step and job.step == STEPS[position + 1] and due and due <= now and not lasts(account.held) then
      reply.fence = Turns.send(job, queue:match('^(.*)%.')).fence
    end
  end
  return reply
end

function Turns.progressed(job, account)
  Jobs.clear_trouble(job)
  account.setbacks, account.stage_after = nil, nil
end
