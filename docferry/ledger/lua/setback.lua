-- A step could not finish. The job waits, unless the error is final.
--
-- In:  job, fence, key, and trouble = {error, scope, delay, refused}. `refused` says that the service certainly
--      did not act. The scope says what is at fault:
--        final        the job itself: it fails
--        job          its files or its transfer; service: the API. Both back off
--        key, credit, slots   the account, which waits as a whole
--        interrupted  nothing: the worker is stopping

local trouble = args.trouble

-- Even a worker that has lost its lease knows what became of its own launch, and of no other.
local sender = Jobs.get(args.job)
local launched = sender and sender.joined
  and Conversions.close_intent(Conversions.of(sender), args.fence, trouble.refused)
local launch_refused = launched and trouble.refused

return Turns.complete(function(job, conversion, account)
  if job.step == 'create' and trouble.refused and not args.earlier_create then conversion.creating = nil end
  local may_be_running = conversion.state == 'running' or (Conversions.in_doubt_for(job) and not launch_refused)

  if trouble.scope == 'final' and not may_be_running then
    if conversion.leader == job.id then conversion.unanswered, conversion.doubt_ends = nil, nil end
    Jobs.finish(job, 'failed', trouble.error)
  elseif trouble.scope == 'interrupted' then
    Turns.schedule(job, job.step)
  elseif Accounts.note_trouble(account, args.key, trouble) then
    if trouble.scope == 'slots' and conversion.remote_id then Slots.release(conversion) end
    if trouble.scope == 'key' and LAUNCHED[conversion.state] then
      -- The key may be refused for this task alone, which must not stop the account each time that it is cleared.
      job.troubles = (job.troubles or 0) + 1
      Jobs.set_trouble(job, trouble.error)
      return Flow.rest(job, backoff(job.troubles, 4000, 300000))
    end
    if job.step == 'poll' then Turns.schedule(job, 'poll') else Flow.steer(job) end
    -- Credit and slots hold back no job that may be paid for, so such a job needs a pause of its own.
    local unhindered = trouble.scope == 'credit' or trouble.scope == 'slots'
    if unhindered and call('ZSCORE', under(account.id, 'due'), job.id) then Flow.rest(job, 2000) end
  else
    job.troubles = (job.troubles or 0) + 1
    Jobs.set_trouble(job, trouble.error)
    if trouble.scope == 'service' and job.troubles == 1 then
      -- In an outage, each new job would only join those that are already retrying.
      account.setbacks = (account.setbacks or 0) + 1
      local excess = account.setbacks - 2 * account.slots
      if excess > 0 then account.stage_after = now + backoff(excess, 250, 60000) end
    end
    if trouble.scope == 'job' and Conversions.step_aside(job) then return end
    Flow.rest(job, trouble.delay or backoff(job.troubles, 250, 30000))
    if job.status == 'downloading' then Jobs.stop(job) end
  end
end)
