-- Limits in pages: a named budget, and a tenant's month.
--
-- A limit's tally is an index. `held` is the sum over the jobs that may yet pay, and `spent` the sum over the payments
-- that weren't refunded. The sandbox has a tally of its own, so a rehearsal meets the limit without using it up.
-- Uses: Jobs, Records

local HOLDERS_READ = 10

-- What a dry run would add to each limit's holders, by their key and then by batch.
local pretended

-- In UTC, counted from March of the year 0.
local function month_of(time)
  local day = math.floor(time / 86400000) + 719468
  local year = math.floor((400 * day + 591) / 146097)
  local function first_day(of) return 365 * of + math.floor(of / 4) - math.floor(of / 100) + math.floor(of / 400) end
  if first_day(year) > day then year = year - 1 end
  return 12 * year + math.floor((5 * (day - first_day(year)) + 2) / 153)
end

local function side_of(subject)
  return Jobs.is_rehearsal(subject) and 'rehearsed' or 'real'
end

-- The names of the limits' records. `subject` is a job or a payment.
local function names_for(subject)
  local names = {subject.budget and 'budget:' .. subject.budget}
  names[#names + 1] = subject.tenant_id and 'tenant:' .. subject.tenant_id
  return names
end

local function tally_of(name, subject)
  local limit, side = Records.get(name), side_of(subject)
  local tally = limit[side] or {held = 0, spent = side == 'real' and limit.opening or 0}
  if name:find('^tenant:') and tally.month ~= month_of(now) then tally.month, tally.spent = month_of(now), 0 end
  limit[side] = tally
  return tally
end

local function holders_of(name, job)
  return 'holders:' .. side_of(job) .. ':' .. name
end

function Limits.budget(name)
  local budget = Records.get('budget:' .. name)
  return budget and budget.pages and budget or nil
end

-- A deleted budget has no size. Its record stays while jobs hold pages in it, so a new one of that name counts them.
function Limits.drop_if_unused(name)
  local limit = Records.get(name)
  local held = (limit.real and limit.real.held or 0) + (limit.rehearsed and limit.rehearsed.held or 0)
  if name:find('^budget:') and not limit.pages and held == 0 then Records.delete(name) end
end

-- From now on holds change only `changes`, which the caller passes on from each part of a dry run to the next.
function Limits.pretend(changes)
  pretended = changes
end

-- The most pages that the job may yet be charged.
function Limits.price(job)
  return job.price or job.pages
end

local function shift(job, pages)
  if job.whole then
    local whole = Jobs.listed(job.whole)
    whole.price = whole.price + pages
    return whole.may_pay and shift(whole, pages)
  end
  for _, name in ipairs(names_for(job)) do
    local holders = holders_of(name, job)
    if pretended then
      pretended[holders] = pretended[holders] or {}
      pretended[holders][job.batch or ''] = (pretended[holders][job.batch or ''] or 0) + pages
    else
      if not Records.get(name) then Records.put(name, {name = job.budget}) end
      tally_of(name, job).held = tally_of(name, job).held + pages
      if job.batch and call('ZINCRBY', holders, pages, job.batch) == '0' then call('ZREM', holders, job.batch) end
      Limits.drop_if_unused(name)
    end
  end
end

-- A job may pay for as long as it holds its pages. A part's are held by the job that it is a part of.
function Limits.hold(job)
  if not job.may_pay then shift(job, Limits.price(job)) end
  job.may_pay = true
end

function Limits.release(job)
  if job.may_pay then shift(job, -Limits.price(job)) end
  job.may_pay = nil
end

-- Adds a payment to its limits' tallies, or with a `sign` of -1 takes it out again.
function Limits.count(payment, sign)
  for _, name in ipairs(payment.refund == 'submitted' and {} or names_for(payment)) do
    local limit = Records.get(name)
    local tally = limit and tally_of(name, payment)
    if tally and payment.id > (limit.since or 0) and (not tally.month or tally.month == month_of(payment.at)) then
      tally.spent = tally.spent + sign * payment.pages
    end
  end
end

-- The batch of the job's tenant, other than the one that is being submitted, that holds most of the limit.
local function largest_holder(name, job, changes)
  local flat, held = call('ZRANGE', holders_of(name, job), 0, HOLDERS_READ - 1, 'REV', 'WITHSCORES'), {}
  for index = 1, #flat, 2 do held[flat[index]] = tonumber(flat[index + 1]) end
  for id, pages in pairs(changes) do held[id] = (held[id] or 0) + pages end
  local largest
  for id, pages in pairs(held) do
    local batch = pages > 0 and id ~= (args.batch or {}).id and Records.get('batch:' .. id)
    local is_larger = not largest or pages > held[largest] or (pages == held[largest] and id < largest)
    if batch and is_larger and (batch.tenant_id or job.tenant_id) == job.tenant_id then largest = id end
  end
  return largest, held[largest]
end

-- The error with which that limit refuses those pages of the job, if it does. `displaced` is a job that makes way for it.
function Limits.excess(name, job, pages, displaced)
  local limit = Records.get(name)
  if not (limit and limit.pages) then return nil end
  local tally, changes = tally_of(name, job), pretended and pretended[holders_of(name, job)] or {}
  local left = limit.pages - tally.held - tally.spent
  for _, change in pairs(changes) do left = left - change end
  local frees = displaced and displaced.may_pay and side_of(displaced) == side_of(job)
  if frees and set_of(names_for(displaced))[name] then left = left + Limits.price(displaced) end
  if pages <= left then return nil end
  local facts = {name = job.name, pages = pages, budget = name:match('^budget:(.*)'), left = math.max(left, 0)}
  facts.batch, facts.held = largest_holder(name, job, changes)
  return problem('budget_exceeded', facts)
end
