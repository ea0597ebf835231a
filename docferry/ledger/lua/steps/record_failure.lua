-- A step could not finish. The job waits, unless the error is final.
--
-- In:  job, fence, key; earlier_create, if a create before this one may have been acted on; and
--      failure = {error, scope, delay, refused}. `refused` says that the service certainly did not act.
--      The scope says what is at fault:
--        final               the job itself: it fails
--        job, service        its files or its transfer; the API. The job is snoozed
--        hang                the location in the error's facts, which doesn't answer. The job is snoozed
--        key, credit, slots  the account, which waits as a whole
--        interrupted         nothing: the worker is stopping
-- Out: a step result; see lib/step.lua.
-- Uses: Blockers, Conversions, Flow, Jobs, Leases, Lifecycle, Step, Stores, Tokens, Waiting

local failure = args.failure

-- Even a worker that has lost its lease knows what became of its own launch, and of no other.
local sender = Jobs.get(args.job)
local launched = sender and sender.joined
  and Conversions.close_intent(Conversions.of(sender), args.fence, failure.refused)

local function wait_with_account(job, conversion)
  if failure.scope == 'slots' and conversion.remote_id then Tokens.release(conversion) end
  if failure.scope == 'key' and Conversions.is_launched(conversion) then
    -- The key may be refused for this task alone, which must not stop the account each time that it is cleared.
    Jobs.count_failure(job, failure.error)
    return Flow.snooze(job, Jobs.retry_delay(job, 4000, 300000))
  end
  if job.step == 'poll' then Leases.schedule(job, 'poll') else Flow.advance(job) end
  -- Credit and slots hold back no job that may be paid for, so such a job needs a pause of its own.
  local unhindered = failure.scope == 'credit' or failure.scope == 'slots'
  if unhindered and call('ZSCORE', under(job.account, 'due'), job.id) then Flow.snooze(job, 2000) end
end

-- A leader that only its own files hold up lets a follower lead. Returns whether one does.
local function step_aside(job, conversion)
  if conversion.leader ~= job.id or not Jobs.is_staged(job) then return false end
  for _, id in ipairs(Conversions.follower_ids(conversion)) do
    local other = Jobs.get(id)
    if not other.trouble and Waiting.may_launch(other) then
      conversion.leader = id
      Flow.advance(other)
      Flow.advance(job)
      return true
    end
  end
  return false
end

local function wait_alone(job, conversion)
  if failure.scope == 'service' and not job.trouble then Blockers.blame(job, 'service_failing', failure.error) end
  local location = failure.scope == 'hang' and Blockers.location(job, failure.error.facts.path)
  if location then Blockers.raise(job.account, 'location_hangs', location, failure.error) end
  if job.step == 'download' then Stores.expect(conversion) end
  Jobs.count_failure(job, failure.error)
  if (failure.scope == 'job' or failure.scope == 'hang') and step_aside(job, conversion) then return end
  Flow.snooze(job, failure.delay or Jobs.retry_delay(job, 250, 30000))
  if job.status == 'downloading' then Lifecycle.stop(job) end
end

return Step.finish(function(job, conversion, account)
  if job.step == 'create' and failure.refused and not args.earlier_create then conversion.creating = nil end
  local launch_refused = launched and failure.refused
  local may_be_running = conversion.state == 'running' or (Conversions.in_doubt_for(job) and not launch_refused)
  if failure.scope == 'final' and not may_be_running then
    if conversion.leader == job.id then Conversions.end_doubt(conversion) end
    Flow.finish(job, 'failed', failure.error)
  elseif failure.scope == 'interrupted' then
    Leases.schedule(job, job.step)
  elseif Blockers.note_refusal(account, args.key, failure) then
    wait_with_account(job, conversion)
  else
    wait_alone(job, conversion)
  end
end)
