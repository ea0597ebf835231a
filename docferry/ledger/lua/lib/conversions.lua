-- What the service is paid for. One job leads a conversion up to its end, and jobs with the same bytes follow.
-- Uses: Epoch, Indexes, Records

local ANY = 'new created uploaded running succeeded failed gone'

-- Every legal move. docs/architecture.md draws them. Only a new generation is ever paid for again.
local MOVES = {
  create = {from = 'new', to = 'created'},
  upload = {from = 'created', to = 'uploaded'},
  expire_upload = {from = 'created uploaded', to = 'new'},
  observe = {from = 'uploaded running', to = 'running succeeded failed'},
  lose = {from = 'uploaded running', to = 'gone'},
  ask_again = {from = 'gone failed', to = 'uploaded running'},
  renew = {from = 'succeeded failed gone', to = 'new'},
  -- The service's lists, an output folder or the store know more than the ledger does.
  adopt = {from = ANY, to = 'created running succeeded failed'},
  -- An upload's records are dropped, so that the same bytes are a new order.
  forget = {from = ANY, to = 'new'},
}
local LAUNCHED = set_of({'running', 'succeeded', 'failed', 'gone'})
local TASK_FIELDS = {
  'remote_id', 'key', 'creating', 'unanswered', 'doubt_ends', 'error', 'inconclusive', 'refund', 'refund_asked',
  'ended', 'launched', 'start_timeout', 'stores', 'warnings', 'delivered', 'missing', 'failed_earlier', 'expires',
  'early_polls', 'parts', 'progress', 'observed',
}

-- The one place where a conversion's state changes. `state` picks among a move's ends, if it has several.
function Conversions.move(conversion, name, state)
  local move = MOVES[name]
  state = state or move.to
  if not move.from:find(conversion.state, 1, true) or not move.to:find(state, 1, true) then
    error(table.concat({'ILLEGAL_MOVE', name, conversion.state, state}, ' '))
  end
  conversion.state = state
  conversion.ended = LAUNCHED[state] and state ~= 'running' and now or nil
end

function Conversions.is_launched(conversion)
  return LAUNCHED[conversion.state] == true
end

function Conversions.mark_paid(conversion, at)
  if conversion.paid_generation == conversion.generation then return end
  conversion.paid_generation, conversion.paid_at = conversion.generation, at
end

-- A move that forgets the remote task, but not the jobs, and takes on `task` instead.
function Conversions.replace_task(conversion, move, task)
  if task.generation ~= conversion.generation then conversion.billed, conversion.payment = nil, nil end
  Conversions.move(conversion, move, task.state)
  for _, field in ipairs(TASK_FIELDS) do conversion[field] = task[field] end
  conversion.generation = task.generation
  if task.state == 'failed' then conversion.failed_earlier, conversion.ended = true, task.paid_at or now end
  if LAUNCHED[task.state] then Conversions.mark_paid(conversion, task.paid_at or 0) end
end

-- Takes on a task that the job has learned of. Its payment is the job's own only if Redis may have lost that launch.
-- Any other was made by another ledger, or before a wipe, and gets no record here.
function Conversions.adopt(conversion, task, job)
  local may_be_own = Conversions.in_doubt(conversion) and task.remote_id == conversion.remote_id
    or not Epoch.has_all_of(job) and (task.paid_at or 0) >= (job.asked or math.huge) and not conversion.parts
  Conversions.replace_task(conversion, 'adopt', task)
  conversion.billed = conversion.billed or (LAUNCHED[task.state] and not may_be_own) or nil
end

function Conversions.renew(conversion, move)
  Conversions.replace_task(conversion, move or 'renew', {generation = conversion.generation + 1})
end

function Conversions.record_name(account_id, id)
  return under(account_id, 'conversion:' .. id)
end

function Conversions.get(account_id, id)
  return Records.get(Conversions.record_name(account_id, id))
end

function Conversions.listed(account_id, id)
  return Records.listed(Conversions.record_name(account_id, id))
end

function Conversions.of(job)
  return Conversions.get(job.account, job.conversion)
end

-- The job's conversion, or else the task that reconciling found for it.
function Conversions.known(job)
  if Conversions.of(job) then return Conversions.of(job) end
  local text = call('HGET', under(job.account, 'found'), job.conversion)
  return text and cjson.decode(text) or nil
end

function Conversions.open(job)
  local conversion = Conversions.of(job)
  if not conversion then
    local found = Conversions.known(job)
    conversion = {id = job.conversion, account = job.account, jobs = 0, generation = 1, state = 'new'}
    Records.put(Conversions.record_name(job.account, job.conversion), conversion)
    if found then Conversions.adopt(conversion, found, job) end
  end
  if job.tenant_id and not conversion.tenant_id then
    conversion.tenant_id = job.tenant_id
    Indexes.add_record(job.tenant_id, Conversions.record_name(job.account, job.conversion))
  end
  if job.whole then conversion.whole = Records.listed('job:' .. job.whole).conversion end
  conversion.uploads_only = job.upload == true and conversion.uploads_only ~= false
  return conversion
end

-- Changes the count of jobs that have joined it. A conversion that none has starts its retention time.
function Conversions.count_jobs(conversion, change)
  local name = Conversions.record_name(conversion.account, conversion.id)
  conversion.jobs = conversion.jobs + change
  if conversion.jobs == 0 then Records.retire(name) elseif change > 0 then Records.keep(name) end
end

-- When the job's content was last paid for, if it ever was. 0 is an unknown time.
function Conversions.paid_at(job)
  local known = Conversions.known(job)
  return known and (known.paid_at or (LAUNCHED[known.state] and 0)) or nil
end

-- Whether there is a task whose result can be asked for.
function Conversions.can_be_asked_for(job)
  local known = Conversions.known(job)
  return known ~= nil and LAUNCHED[known.state] and known.state ~= 'failed'
end

-- Whether a proof of payment says more than the ledger knows. A task that may be running is never given up for another.
function Conversions.is_news(conversion, proof)
  if not conversion then return true end
  if conversion.state == 'running' or Conversions.in_doubt(conversion) then
    return proof.remote_id == conversion.remote_id and proof.state == 'succeeded'
  end
  if proof.generation ~= conversion.generation then return proof.generation > conversion.generation end
  return conversion.state == 'gone' or not Conversions.is_launched(conversion)
end

function Conversions.followers(conversion)
  return under(conversion.account, 'followers:' .. conversion.id)
end

-- Sorted, so that the same events always have the same outcome.
function Conversions.follower_ids(conversion)
  local ids = call('SMEMBERS', Conversions.followers(conversion))
  table.sort(ids)
  return ids
end

-- A launch is in doubt while the service may have accepted it without the ledger's knowing.
-- `unanswered` holds the fences of launches whose senders have not reported back: a frozen one can send at any time.
-- `doubt_ends` covers those whose senders gave up on an answer: such a request can land only a little later.
function Conversions.in_doubt(conversion)
  return conversion.unanswered ~= nil or conversion.doubt_ends ~= nil
end

function Conversions.in_doubt_for(job)
  local conversion = job.joined and Conversions.of(job)
  return conversion and conversion.leader == job.id and Conversions.in_doubt(conversion)
end

function Conversions.end_doubt(conversion)
  conversion.unanswered, conversion.doubt_ends = nil, nil
end

-- Returns whether a launch was sent under that fence.
function Conversions.close_intent(conversion, fence, refused)
  local intents, own = conversion.unanswered, tostring(fence)
  if not intents or not intents[own] then return false end
  intents[own] = nil
  if not next(intents) then conversion.unanswered = nil end
  if not refused then conversion.doubt_ends = now + 60000 end
  return true
end
