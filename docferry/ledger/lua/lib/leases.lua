-- A job with a step to run is due, then `sent`, then `leased`. Its fence rises at each change, which voids older
-- messages. Before that a poll is `watched`, so the watcher may bring it forward, and a free copy is `in_line`.
-- Uses: Accounts, Constants, Conversions, Copies, Jobs, Stores, Tokens, Waiting, WakeUps

-- Fences follow the clock, so that they keep rising even when Redis has lost the job.
function Leases.raise_fence(job)
  job.fence = math.max((job.fence or 0) + 1, now)
end

function Leases.look_again(job, delay)
  call('ZADD', under(job.account, 'due'), now + delay, job.id)
end

function Leases.is_due(job)
  return (tonumber(call('ZSCORE', under(job.account, 'due'), job.id)) or math.huge) <= now
end

function Leases.revoke(job)
  if not job.step then return end
  Leases.raise_fence(job)
  if job.turn == 'in_line' then Copies.remove(job) end
  job.turn, job.turn_at, job.queue, job.message_fence, job.moved = nil, nil, nil, nil, nil
  call('ZREM', under(job.account, 'due'), job.id)
end

function Leases.is_copy(job)
  return job.step == 'download' and not job.pays
end

function Leases.schedule(job, step, delay)
  job.step = step
  Leases.revoke(job)
  if Leases.is_copy(job) and not delay then return Copies.line_up(job) end
  job.moved = now + (delay or 0)
  Leases.look_again(job, delay or 0)
  WakeUps.set('dispatcher', job.id, now + (delay or 0))
end

-- Whether the job's step is still the one to run, some time after it was scheduled.
function Leases.may_run(job)
  local conversion = Conversions.of(job)
  if job.step == 'download' then return conversion.state == 'succeeded' end
  if job.step == 'poll' or Conversions.in_doubt_for(job) then return true end
  return Waiting.may_launch(job) and (job.step ~= 'launch' or Tokens.is_held_by(conversion))
end

-- Messages go to the workers whose key created the task, while there are any: another user's key can't see it.
-- A result that only one host's store still has is delivered from that host.
function Leases.route(job, sender_key)
  if job.step == 'download' and job.store and Stores.serves(job.store, job.account) then
    return job.account .. '.store-' .. job.store
  end
  local key = Conversions.of(job).key
  if not key or not Accounts.served_with(Accounts.get(job.account), 'key', key) then key = sender_key end
  return job.account .. '.' .. key
end

function Leases.queue(job, route)
  return route .. '.' .. Constants.QUEUE_OF[job.step]
end

-- Returns the step's message.
function Leases.send(job, route)
  if job.turn == 'in_line' then Copies.remove(job) end
  job.turn, job.turn_at, job.queue, job.moved = 'sent', now, Leases.queue(job, route), math.min(job.moved or now, now)
  Leases.look_again(job, Constants.RESEND_AFTER)
  WakeUps.set('dispatcher', job.id, nil)
  return {job = job.id, fence = job.fence, step = job.step, route = route, name = job.name}
end

-- The job, if the caller still holds its lease.
function Leases.callers_job()
  local job = Jobs.get(args.job)
  if job and job.turn == 'leased' and job.fence == args.fence then return job end
end
