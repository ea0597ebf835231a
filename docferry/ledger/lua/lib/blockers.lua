-- A blocker holds back one scope of an account's work, for one reason. model/blockers.py has its fields.
--
-- A scope is `account`, or a kind and an id: `key:`, `tenant:`, `batch:` or `location:`. lib/waiting.lua says what
-- each blocker stops. One that has ended stays until work in its scope succeeds, and each failure doubles its wait.
-- Uses: Constants, Records

-- The first and the longest wait.
local WAITS = {
  key_refused = {5000, 5000}, no_credit = {5000, 60000}, slots_refused = {4000, 300000},
  service_unreachable = {125, 15000}, service_failing = {250, 60000}, tasks_failing = {15000, 900000},
  location_hangs = {250, 30000},
}
local FORGET_AFTER, FORGOTTEN_PER_SCRIPT = 86400000, 20

local function name_of(account_id, code, scope)
  return under(account_id, 'blocker:' .. code .. ':' .. (scope or 'account'))
end

function Blockers.get(account_id, code, scope)
  return Records.get(name_of(account_id, code, scope))
end

function Blockers.in_force(account_id, code, scope)
  local blocker = Blockers.get(account_id, code, scope)
  return lasts(blocker) and blocker or nil
end

-- Makes a blocker, or moves its end. One without an end is for a person to lift.
function Blockers.set(account_id, code, scope, ends)
  local name = name_of(account_id, code, scope)
  local blocker = Records.get(name)
    or Records.put(name, {account = account_id, code = code, scope = scope or 'account', since = now, tries = 0})
  blocker.ends = ends
  if ends then call('ZADD', under(account_id, 'blockers'), ends, name) end
  return blocker
end

function Blockers.lift(account_id, code, scope)
  if not Blockers.get(account_id, code, scope) then return end
  call('ZREM', under(account_id, 'blockers'), name_of(account_id, code, scope))
  Records.delete(name_of(account_id, code, scope))
end

-- Work that was under way together fails together, and counts as one try.
function Blockers.raise(account_id, code, scope, error)
  local blocker = Blockers.get(account_id, code, scope)
  if not lasts(blocker) then
    local tries = (blocker and blocker.tries or 0) + 1
    blocker = Blockers.set(account_id, code, scope, now + backoff(tries, unpack(WAITS[code])))
    blocker.tries = tries
  end
  blocker.error = error
  return blocker
end

function Blockers.forget_old(account_id)
  local index = under(account_id, 'blockers')
  for _, name in ipairs(call('ZRANGE', index, 0, now - FORGET_AFTER, 'BYSCORE', 'LIMIT', 0, FORGOTTEN_PER_SCRIPT)) do
    call('ZREM', index, name)
    Records.delete(name)
  end
end

-- Whose work the job is, the narrowest first. Jobs without a tenant count as one tenant's.
function Blockers.scopes_of(job)
  local scopes = {'tenant:' .. (job.tenant_id or ''), 'account'}
  if job.batch then table.insert(scopes, 1, 'batch:' .. job.batch) end
  return scopes
end

-- Enough documents have failed in a row, and no one part of the scope explains all but one of them.
local function is_convincing(evidence)
  local total, by_part, most = 0, {}, 0
  for _, part in pairs(evidence) do
    total, by_part[part] = total + 1, (by_part[part] or 0) + 1
    most = math.max(most, by_part[part])
  end
  return total >= Constants.FAILURES_IN_A_ROW and total - most >= 2, by_part
end

-- Holds back the job's batch, its tenant or its account, each as soon as the failures in it call for that.
function Blockers.blame(job, code, error)
  local document = job.sha256:sub(1, 16)
  local part = document
  for _, scope in ipairs(Blockers.scopes_of(job)) do
    local blocker = Blockers.get(job.account, code, scope)
    if not blocker or blocker.tries == 0 then blocker = Blockers.set(job.account, code, scope, now) end
    blocker.evidence, blocker.failures = blocker.evidence or {}, (blocker.failures or 0) + 1
    local was_convincing, by_part = is_convincing(blocker.evidence)
    if not was_convincing and (by_part[part] or 0) < Constants.FAILURES_IN_A_ROW then
      blocker.evidence[document] = blocker.evidence[document] or part
    end
    if is_convincing(blocker.evidence) then Blockers.raise(job.account, code, scope, error) end
    -- A digest, so that no tenant's id outlives its erasure here.
    part = redis.sha1hex(scope):sub(1, 8)
  end
end

-- The job has succeeded where others failed.
function Blockers.clear(job, code)
  for _, scope in ipairs(Blockers.scopes_of(job)) do Blockers.lift(job.account, code, scope) end
end

-- The scope of the job's source or output folder, if the path is one of those.
function Blockers.location(job, path)
  if path == job.out then return 'location:' .. job.out_id end
  if path == job.source then return 'location:' .. redis.sha1hex(job.batch or path:match('^(.*)/') or ''):sub(1, 16) end
end

-- Records a failed request if the whole account or its API key is at fault, and returns that blocker.
function Blockers.note_refusal(account, key, failure)
  if failure.scope == 'key' then return Blockers.raise(account.id, 'key_refused', 'key:' .. key, failure.error) end
  if failure.scope == 'credit' then return Blockers.raise(account.id, 'no_credit', nil, failure.error) end
  if failure.scope == 'slots' then
    -- No launch follows until the watcher has seen how many tasks the service allows.
    local blocker = Blockers.raise(account.id, 'slots_refused', nil, failure.error)
    blocker.since, blocker.allows, account.replan = now, nil, true
    return blocker
  end
  if failure.scope == 'service' and failure.delay then
    local earlier = Blockers.in_force(account.id, 'rate_limited')
    local blocker = Blockers.set(account.id, 'rate_limited', nil, math.max(now + failure.delay, (earlier or {}).ends or 0))
    blocker.error = (earlier or failure).error
    return blocker
  end
end
