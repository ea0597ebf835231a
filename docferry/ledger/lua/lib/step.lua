-- How the script of every step ends.
-- Uses: Accounts, Blockers, Constants, Conversions, Jobs, Leases, Progress, Slots, Waiting

local function record_time(step, took)
  local bucket = '+Inf'
  for _, bound in ipairs(Constants.STEP_BUCKETS) do
    if took <= bound then bucket = bound; break end
  end
  call('HINCRBY', 'metrics', 'step_bucket:' .. step .. ':' .. bucket, 1)
  call('HINCRBY', 'metrics', 'step_ms:' .. step, took)
end

-- Ends the caller's step with `change(job, conversion, account)`, and returns one of these step results:
--   {}               the caller has lost its lease, and nothing was changed
--   {status}         the job's new status. The chain ends, and the dispatcher sends another when the job is due
--   {status, fence}  the chain's next step can run at once, under that fence
function Step.finish(change)
  local job = Leases.callers_job()
  if not job then return {} end
  local account, step, route = Accounts.get(job.account), job.step, job.queue:match('^(.*)%.')
  local status, took = job.status, now - job.turn_at
  change(job, Conversions.of(job), account)
  record_time(step, took)
  if not job.trouble and (job.status ~= status or job.step ~= step) then Progress.made(account) end
  Slots.fill(account)
  local goes_on = job.step and job.step == Constants.NEXT_STEP[step] and Leases.is_due(job)
  local fence = goes_on and not Accounts.rate_limit(account) and Leases.send(job, route).fence or nil
  return {status = job.status, fence = fence}
end

-- As `finish`, for a step that did its work, which ends the job's trouble and any outage.
function Step.succeed(change)
  return Step.finish(function(job, conversion, account)
    Jobs.clear_trouble(job)
    Blockers.clear(job, 'service_failing')
    Blockers.lift(account.id, 'location_hangs', Waiting.location_for(job))
    change(job, conversion, account)
  end)
end
