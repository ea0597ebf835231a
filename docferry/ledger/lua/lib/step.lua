-- How the script of every step ends.
-- Uses: Accounts, Constants, Conversions, Hangs, Jobs, Leases, Progress, Slots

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
  record_time(step, now - job.claimed)
  local status = job.status
  change(job, Conversions.of(job), account)
  if not job.trouble and (job.status ~= status or job.step ~= step) then Progress.made(account) end
  Slots.fill(account)
  local goes_on = job.step and job.step == Constants.NEXT_STEP[step] and Leases.is_due(job)
  local fence = goes_on and not Accounts.is_rate_limited(account) and Leases.send(job, route).fence or nil
  return {status = job.status, fence = fence}
end

-- As `finish`, for a step that did its work, which ends the job's trouble and any outage.
function Step.succeed(change)
  return Step.finish(function(job, conversion, account)
    Jobs.clear_trouble(job)
    Hangs.clear(job, account)
    account.setbacks, account.stage_after = nil, nil
    change(job, conversion, account)
  end)
end
