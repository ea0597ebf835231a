-- Folders and object stores that have stopped answering. A step that meets one occupies a process until it is given
-- up, so only one at a time may try each of them.
-- Uses: Conversions, Jobs

local FORGET_AFTER = 3600000

local function source_of(job)
  return 'source:' .. (job.batch or job.source:match('^(.*)/') or '')
end

-- What the job's step can't do without.
local function needed_by(job)
  if job.step == 'upload' then return source_of(job) end
  if job.step == 'poll' or Conversions.in_doubt_for(job) then return nil end
  local conversion = Conversions.of(job)
  -- A result is saved in the store whatever state its destination is in.
  if job.step ~= 'download' or conversion.stores or conversion.delivered then return job.out_id end
end

function Hangs.note(job, account, failure)
  job.stalls = (job.stalls or 0) + 1
  local path = failure.error.facts.path
  local place = path == job.source and source_of(job) or path == job.out and job.out_id
  if not place then return end
  account.hangs = account.hangs or {}
  for other, hang in pairs(account.hangs) do
    if hang.ends < now - FORGET_AFTER then account.hangs[other] = nil end
  end
  local stalls = (account.hangs[place] or {stalls = 0}).stalls + 1
  account.hangs[place] = {error = failure.error, stalls = stalls, ends = now + backoff(stalls, 250, 30000)}
end

-- The error that the job's step must wait with. If there is none, the step may be the one that tries.
function Hangs.in_the_way(job, account)
  local hang = account.hangs and account.hangs[needed_by(job) or '']
  if not hang then return nil end
  local trying = hang.job and Jobs.get(hang.job)
  if lasts(hang) or (trying and trying.turn == 'leased' and trying.claimed_with == hang.fence) then return hang.error end
  hang.job, hang.fence = job.id, job.fence
end

-- The job's step has done its work.
function Hangs.clear(job, account)
  if not account.hangs then return end
  account.hangs[needed_by(job) or ''] = nil
  if not next(account.hangs) then account.hangs = nil end
end
