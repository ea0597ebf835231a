#!lua flags=no-writes
-- A dry run of pausing, resuming or cancelling: what each job has yet to launch, and what it would pay for that.
--
-- In:  jobs, by id.
-- Out: for each that is unfinished, a Stake; see ledger/jobs.py.
-- Uses: Blockers, Jobs, Limits, Splits, Waiting

local function stake_of(job)
  local stake = {conversion = job.conversion, stuck = job.status == 'downloading' and job.trouble ~= nil}
  for _, each in ipairs(job.turn == 'in_parts' and Splits.open_jobs(job) or {job}) do
    if each.status == 'running' or each.status == 'downloading' then
      stake.launched = (stake.launched or 0) + each.pages
    else
      local price = Jobs.may_pay(each) and math.min(Limits.price(each), Splits.price(each) or math.huge) or 0
      stake.waits, stake.price = true, (stake.price or 0) + price
    end
  end
  stake.set_aside = Waiting.pause_of(job) ~= nil or (job.owner ~= nil and not Jobs.has_worker(job))
  stake.account_paused = Blockers.get(job.account, 'paused') ~= nil
  return stake
end

local stakes = {}
for _, id in ipairs(args.jobs) do
  local job = Jobs.get(id)
  if job and not Jobs.is_finished(job) then table.insert(stakes, stake_of(job)) end
end
return stakes
