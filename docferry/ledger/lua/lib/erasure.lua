-- Erases a job at once, in whatever state it is.
--
-- The service has no cancel, so a job that may have been launched leaves a stand-in without names. That keeps the slot
-- until the task ends, records the payment, asks for a refund if one is due, and fetches nothing.
-- Uses: Blockers, Conversions, Flow, Indexes, Jobs, Lifecycle, Limits, Queue, Records, Removal

local NOWHERE = '/dev/null'

local function stand_in_for(job, conversion, tenant_id)
  local seq = call('INCR', 'sequence')
  local stand_in = {
    id = redis.sha1hex(job.id .. seq):sub(1, 16), seq = seq, erased = true, cancel = problem('cancelled'),
    name = '(erased)', source = NOWHERE, out = NOWHERE, out_id = '', target = '', place = '', marker = '',
    parameters = {to = job.parameters.to}, tenant_id = tenant_id,
  }
  for field in ('account conversion sha256 format size pages priority upload pays asked fence'):gmatch('%S+') do
    stand_in[field] = job[field]
  end
  -- A launch in doubt may have to be sent again, as the very same request.
  if conversion and Conversions.in_doubt(conversion) then
    stand_in.parameters, stand_in.task = job.parameters, job.task
  end
  stand_in.created, stand_in.budget = now, job.whole and Jobs.listed(job.whole).budget or job.budget
  Indexes.add_job(stand_in)
  return Records.put('job:' .. stand_in.id, stand_in)
end

-- The stand-in takes the lead first, so that the job's end frees no token.
local function hand_over(job, conversion, tenant_id)
  local stand_in, queued = stand_in_for(job, conversion, tenant_id), job.status == 'queued'
  if job.may_pay then Limits.hold(stand_in) end
  if conversion and conversion.leader == job.id then conversion.leader = stand_in.id end
  if not Jobs.is_finished(job) then Flow.finish(job, 'cancelled', stand_in.cancel) end
  if queued then Queue.add(stand_in) else Flow.advance(stand_in) end
end

local function may_be_in_flight(job, conversion)
  if not Jobs.is_finished(job) then return job.status ~= 'downloading' end
  -- An abandoned task goes on with nobody watching it.
  return conversion and not conversion.leader and (conversion.state == 'running' or Conversions.in_doubt(conversion))
end

-- `tenant_id` is whom a stand-in counts for. Returns whether one was needed. The caller fills the slots afterwards.
function Erasure.erase(job, tenant_id)
  local busy, queue = job.step == 'download' and job.turn == 'leased', job.fence and (job.queue or '')
  -- These name its paths.
  for _, path in ipairs({job.source, job.out}) do
    Blockers.lift(job.account, 'location_hangs', Blockers.location(job, path))
  end
  job.webhooks = nil
  local part_jobs, has_stand_ins = {}, false
  for _, part in ipairs(job.split_parts or {}) do part_jobs[#part_jobs + 1] = Jobs.get(part.job) end
  for _, part_job in ipairs(part_jobs) do has_stand_ins = Erasure.erase(part_job, tenant_id) or has_stand_ins end
  if not Jobs.is_finished(job) then Lifecycle.cancel(job, problem('cancelled')) end
  local in_flight = may_be_in_flight(job, Conversions.of(job))
  if in_flight then
    hand_over(job, Conversions.of(job), tenant_id)
  elseif not Jobs.is_finished(job) then
    Flow.finish(job, 'cancelled', job.cancel)
  end
  Removal.erase_job(job, busy, queue)
  return in_flight or has_stand_ins
end
