-- Takes the lease for one step, and raises the fence so that any copy of the message does nothing.
--
-- In:  job, fence and step from the message; key: the fingerprint of the worker's API key; fresh_id, for a ledger that
--      has no id yet.
-- Out: the job, its conversion, the ledger's id and whether requests are paced; or false if the message is stale or the
--      step must wait.
-- Uses: Accounts, Blockers, Constants, Conversions, Copies, Flow, Jobs, Leases, Lifecycle, Slots, Waiting

local job = Jobs.get(args.job)
if not job or job.turn ~= 'sent' or job.fence ~= args.fence or job.step ~= args.step then return false end
local account = Accounts.get(job.account)
call('HSET', under(account.id, 'passed'), job.queue, job.turn_at)
if Constants.POOL_OF[job.step] == 'transfers' then Copies.wake(account.id) end

local blocker = Accounts.refusal_of(account, args.key) or Waiting.reason(job, 'step')
if blocker and blocker.code ~= 'location_hangs' then
  Leases.schedule(job, job.step)
  return false
end
if not Leases.may_run(job) then
  Flow.advance(job)
  Slots.fill(account)
  return false
end
if blocker then
  Jobs.set_trouble(job, blocker.error)
  Flow.snooze(job, Jobs.retry_delay(job, 250, 30000))
  Slots.fill(account)
  if job.status == 'downloading' then Lifecycle.stop(job) end
  return false
end

local hang = Blockers.get(account.id, 'location_hangs', Waiting.location_for(job))
if hang then hang.probe = job.id end
Leases.raise_fence(job)
job.turn, job.turn_at, job.moved, job.message_fence = 'leased', now, now, args.fence
Leases.look_again(job, Constants.LEASE)

local conversion = Conversions.of(job)
local reply = {job = job, paced = account.pace ~= nil, conversion = cjson.decode(cjson.encode(conversion))}
reply.ledger_id = call('SET', 'id', args.fresh_id, 'NX', 'GET') or args.fresh_id
reply.conversion.in_doubt = Conversions.in_doubt(conversion)
-- From here on a task may exist that the ledger doesn't know, so the next attempt looks for it first.
if job.step == 'create' then conversion.creating = true end
return reply
