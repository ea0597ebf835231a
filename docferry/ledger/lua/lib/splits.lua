-- A conversion in parts. Each part is a conversion of its own, and the whole succeeds when all of them have.
--
-- A job that waits for parts has the turn `in_parts`, and gets a job for each. Those take their turns like any others,
-- but no listing shows them, and they go when they end. What the job needs of them stays in its `split_parts`.
-- Uses: Conversions, Indexes, Jobs, Limits, Records

-- A part's job has these fields of the whole's. The first can change while it waits.
local CHANGING = 'paused owner priority out out_id target source device marker pay_again deadline'
local FIXED = 'account format sha256 size upload zip asked batch tenant_id temporary_out trace'
local SHOWN_AS = {staging = 'queued', ready = 'queued'}

function Splits.is_open(conversion)
  return conversion ~= nil and conversion.parts ~= nil and not Conversions.is_launched(conversion)
end

local function known(conversion, part)
  return Conversions.known({account = conversion.account, conversion = part.conversion})
end

-- A result that no store has may prove to be gone.
local function may_cost(conversion, part)
  local own = known(conversion, part) or {}
  return not (own.state == 'running' or (own.state == 'succeeded' and own.stores))
end

-- The most pages that a job could be charged if it began now, unless that is all of them.
function Splits.price(job)
  local conversion, pages = Conversions.of(job), 0
  if not Splits.is_open(conversion) then return nil end
  for _, part in ipairs(conversion.parts) do pages = pages + (may_cost(conversion, part) and part.pages or 0) end
  return pages
end

-- Whether every part has a task whose result can be asked for.
function Splits.can_be_asked_for(job)
  local conversion = Conversions.of(job)
  for _, part in ipairs(Splits.is_open(conversion) and conversion.parts or {}) do
    if not Conversions.can_be_asked_for({account = job.account, conversion = part.conversion}) then return false end
  end
  return Splits.is_open(conversion)
end

-- Whether money may have gone into one of these parts, other than for pages that someone asked for by themselves.
function Splits.is_begun(conversion, parts)
  for _, part in ipairs(parts) do
    local own = known(conversion, part)
    local is_paid = part.kept or (own and (own.paid_at or Conversions.is_launched(own) or Conversions.in_doubt(own)))
    if is_paid and not (own and own.delivered and not conversion.parts) then return true end
  end
  return false
end

local function copy(fields, from, to)
  for field in fields:gmatch('%S+') do to[field] = from[field] end
end

function Splits.pass_on(job, part_job)
  copy(CHANGING, job, part_job)
end

local function job_for(job, part)
  local seq = call('INCR', 'sequence')
  local part_job = {
    id = ('%s-%08x'):format(job.id, seq), seq = seq, whole = job.id, created = now, place = '', name = part.name,
    conversion = part.conversion, pages = part.pages, parameters = {pages = part.range},
  }
  copy(CHANGING .. ' ' .. FIXED, job, part_job)
  -- The service is to send no mail for each part.
  copy('to translate rendering prompt footnotes', job.parameters, part_job.parameters)
  if job.temporary_out then call('HINCRBY', 'temporary', job.temporary_out, 1) end
  Indexes.add_job(part_job)
  return Records.put('job:' .. part_job.id, part_job)
end

-- Returns the parts' jobs, which have yet to be started. Together they may pay no more than the job holds.
function Splits.begin(job, conversion)
  local part_jobs, held = {}, job.may_pay and Limits.price(job) or 0
  Limits.release(job)
  job.turn, job.split_parts, job.price = 'in_parts', {}, 0
  for place, part in ipairs(conversion.parts) do
    part_jobs[place] = job_for(job, part)
    job.split_parts[place] = {job = part_jobs[place].id, status = 'queued'}
    copy('conversion range pages', part, job.split_parts[place])
  end
  -- Parts that were never paid for come first, since the price may not allow for what has been lost since it was named.
  for _, was_paid in ipairs({false, true}) do
    for _, part_job in ipairs(part_jobs) do
      local is_next = (Conversions.paid_at(part_job) ~= nil) == was_paid and may_cost(conversion, part_job)
      if is_next and job.price + part_job.pages <= held then
        part_job.may_pay, job.price = true, job.price + part_job.pages
      end
    end
  end
  if held > 0 then Limits.hold(job) end
  return part_jobs
end

-- Those of its parts' jobs that are unfinished.
function Splits.open_jobs(job)
  local open = {}
  for _, part in ipairs(job.turn == 'in_parts' and job.split_parts or {}) do
    local part_job = Jobs.get(part.job)
    open[#open + 1] = part_job and not Jobs.is_finished(part_job) and part_job or nil
  end
  return open
end

-- Notes in the job how one of its parts stands.
function Splits.note(job, part_job)
  for _, part in ipairs(job.split_parts) do
    if part.job == part_job.id then
      part.status = SHOWN_AS[part_job.status] or part_job.status
      copy('remote_id error pays', part_job, part)
    end
  end
  job.refund, job.failed_earlier = part_job.refund or job.refund, part_job.failed_earlier or job.failed_earlier
  if part_job.joined and Conversions.is_launched(Conversions.of(part_job)) then Jobs.set_status(job, 'running') end
end

-- The part that decides how the job ends, unless all have succeeded. A failure says more than a cancel.
function Splits.first_missing(job)
  for _, status in ipairs({'failed', 'cancelled'}) do
    for _, part in ipairs(job.split_parts) do
      if part.status == status then return part end
    end
  end
end

-- Those of its parts that have a record.
function Splits.conversions(conversion)
  local conversions = {}
  for _, part in ipairs(conversion and conversion.parts or {}) do
    conversions[#conversions + 1] = Conversions.get(conversion.account, part.conversion)
  end
  return conversions
end
