-- Why a job waits. Nothing holds a job back but its turn and what `Waiting.reason` returns. It only reads.
--
-- A reason is a blocker: a stored one, or one of the same shape that follows from other records.
-- Uses: Accounts, Blockers, Constants, Conversions, Jobs, Stores, Tenants, Tokens

local function derived(code, scope, facts)
  return {code = code, scope = scope, facts = facts}
end

function Waiting.pause_of(job)
  if job.paused then return derived('jobs_paused', 'job:' .. job.id) end
  -- It is false for a job that was resumed by itself.
  return job.paused == nil and job.batch and Blockers.get(job.account, 'jobs_paused', 'batch:' .. job.batch) or nil
end

-- What keeps the whole account from spending.
function Waiting.of_account(account)
  return Blockers.in_force(account.id, 'paused') or Blockers.in_force(account.id, 'no_credit')
    or Blockers.in_force(account.id, 'redis_full') or nil
end

local function unreconciled(account)
  return not Accounts.is_reconciled(account) and derived('reconciling', 'account') or nil
end

function Waiting.may_spend(account)
  return not (Waiting.of_account(account) or unreconciled(account))
end

-- `owner` is nil for a step that any worker may run.
local function unserved(account, owner)
  local refusal
  for _, worker in pairs(account.workers) do
    if lasts(worker) and (owner or worker.owner) == worker.owner then
      refusal = Accounts.refusal_of(account, worker.key)
      if not refusal then return nil end
    end
  end
  return refusal or derived('no_worker', 'account')
end

local function without_worker(job, account)
  local reason = unserved(account, Jobs.owner(job))
  if not (reason and reason.code == 'no_worker' and job.owner) then return reason end
  return derived('abandoned', job.batch and 'batch:' .. job.batch or 'job:' .. job.id)
end

-- How many conversions of the scope hold a slot or would take one before this job, and how many of those are being uploaded.
local function ahead_in(scope, job)
  local count, staging = 0, 0
  local function add(other)
    local is_same = job.joined and other.conversion == job.conversion
    if is_same or not set_of(Blockers.scopes_of(other))[scope] then return end
    count, staging = count + 1, staging + (other.status == 'staging' and 1 or 0)
  end
  for _, id in ipairs(call('SMEMBERS', under(job.account, 'tokens'))) do
    add(Jobs.listed(Conversions.listed(job.account, id).leader))
  end
  for _, id in ipairs(call('ZRANGE', under(job.account, 'window'), 0, -1)) do
    if id == job.id then break end
    if Jobs.listed(id).priority <= job.priority then add(Jobs.listed(id)) end
  end
  return count, staging
end

-- When such a blocker has ended, one job at a time finds out whether its cause has gone.
local function after_failures(job)
  local scopes = Blockers.scopes_of(job)
  for index = #scopes, 1, -1 do
    local tasks = Blockers.get(job.account, 'tasks_failing', scopes[index])
    if tasks and tasks.tries > 0 and (lasts(tasks) or ahead_in(tasks.scope, job) > 0) then return tasks end
    -- Jobs that have begun keep trying by themselves. Each new one would only join them.
    local calls = job.status == 'queued' and Blockers.get(job.account, 'service_failing', scopes[index])
    if calls and calls.tries > 0 and (lasts(calls) or select(2, ahead_in(calls.scope, job)) > 0) then return calls end
  end
end

local function tenant_limit(job)
  local limit, scope = (Tenants.get(job.tenant_id) or {}).max_running, 'tenant:' .. (job.tenant_id or '')
  return limit and ahead_in(scope, job) >= limit and derived('tenant_limit', scope, {limit = limit}) or nil
end

-- Or one lasting fault would churn through the whole backlog.
function Waiting.is_backed_up(job)
  local snoozed = call('SCARD', under(job.account, 'queue:' .. Jobs.lane_of(job) .. ':snoozed'))
  return snoozed >= 4 * Accounts.get(job.account).slots
end

-- The location that the job's step can't do without.
function Waiting.location_for(job)
  if job.step == 'upload' then return Blockers.location(job, job.source) end
  -- A long book's outline is read before its task is made.
  local source = job.step == 'create' and job.pages >= Constants.SHORTEST_BOOK and Blockers.location(job, job.source)
  if source and Blockers.get(job.account, 'location_hangs', source) then return source end
  if not job.step or job.step == 'poll' or Conversions.in_doubt_for(job) then return nil end
  local conversion = Conversions.of(job)
  -- A result is saved in the store whatever state its destination is in.
  if job.step ~= 'download' or conversion.stores or conversion.delivered then return Blockers.location(job, job.out) end
end

-- What stops each thing that a job does.
local GATES = {}

-- Leaving the queue, and going on towards its launch.
function GATES.spend(job, account)
  local reason = Waiting.pause_of(job) or Waiting.of_account(account) or without_worker(job, account)
    or unreconciled(account)
  if reason or (job.joined and Tokens.is_held_by(Conversions.of(job))) then return reason end
  return after_failures(job) or tenant_limit(job)
end

-- Taking a free slot. Results expire as more tasks finish, so none is bought while others can't be saved.
function GATES.token(_, account)
  local trouble, unsaved = Stores.lack_of_room(account), call('SCARD', under(account.id, 'unsaved'))
  if trouble then return derived('store_full', 'account', {trouble = trouble}) end
  if unsaved >= 2 * account.slots then return derived('results_unsaved', 'account', {unsaved = unsaved}) end
  local refusal = Blockers.in_force(account.id, 'slots_refused')
  return refusal and Tokens.slots_in_use(account) >= (refusal.allows or 0) and refusal or nil
end

-- Running its present step. One that meets a location that hangs occupies a process, so only one at a time may try.
function GATES.step(job, account)
  local limit, scope = Accounts.rate_limit(account), Waiting.location_for(job)
  local hang = scope and Blockers.get(account.id, 'location_hangs', scope)
  local probe = hang and hang.probe ~= job.id and Jobs.get(hang.probe or '')
  local is_tried = probe and probe.turn == 'leased' and Waiting.location_for(probe) == scope
  return limit or (hang and (lasts(hang) or is_tried) and hang) or nil
end

-- The blocker at one gate, or without `gate` the first that stands in an unfinished job's way.
function Waiting.reason(job, gate)
  local account = Accounts.get(job.account)
  if gate then return GATES[gate](job, account) end
  local conversion = job.joined and Conversions.of(job)
  if conversion and conversion.leader and job.status ~= 'downloading' then job = Jobs.listed(conversion.leader) end
  if job.status == 'running' or job.status == 'downloading' then return GATES.step(job, account) or unserved(account) end
  local wants_token = job.status ~= 'staging' and not (conversion and Tokens.is_held_by(conversion))
  return GATES.spend(job, account) or GATES.step(job, account) or (wants_token and GATES.token(job, account))
    or (job.status == 'queued' and Waiting.is_backed_up(job) and derived('backed_up', 'job:' .. job.id)) or nil
end

function Waiting.may_launch(job)
  if Jobs.may_pay(job) and not Jobs.stop_due(job) and not Waiting.reason(job, 'spend') then return true end
  if not Conversions.in_doubt_for(job) then return false end
  -- A leader in doubt can't hand over, so it launches for its followers even if it has to stop itself.
  for _, id in ipairs(Conversions.follower_ids(Conversions.of(job))) do
    if Jobs.may_pay(Jobs.listed(id)) and not Waiting.reason(Jobs.listed(id), 'spend') then return true end
  end
  return false
end
