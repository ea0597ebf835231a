-- One stretch of a listing, newest first. It walks the shortest index, and looks each job up in the others.
--
-- In:  accounts and statuses; optionally tenant_id, metadata, since and until (times), and above and before (sequence
--      numbers); page, the most jobs to return.
-- Out: ids; and above and before, to go on with, unless the listing has ended. Changes nothing.
-- Uses: Constants, Indexes, Jobs

local MOST_LOOKED_AT = 500

local by_status = {}
for _, account_id in ipairs(args.accounts) do
  for _, status in ipairs(args.statuses) do table.insert(by_status, Indexes.by_status(account_id, status)) end
end

-- A job must be in one index of each condition.
local conditions = {}
if args.tenant_id then table.insert(conditions, {Indexes.by_tenant(args.tenant_id, 'jobs')}) end
for name, value in pairs(args.metadata or {}) do table.insert(conditions, {Indexes.by_metadata(name, value)}) end
if #args.statuses < #Constants.STATUSES or not conditions[1] then table.insert(conditions, by_status) end

local above, before = args.above or 0, args.before or tonumber(call('GET', 'sequence') or 0) + 1

local function shortest()
  local best, fewest
  for _, condition in ipairs(conditions) do
    local count = 0
    for _, name in ipairs(condition) do count = count + call('ZCOUNT', name, above + 1, before - 1) end
    if not best or count < fewest then best, fewest = condition, count end
  end
  return best
end

-- The number of the first job created at that time or later. Numbers rise with time, so each index can be bisected.
local function first_since(time, condition)
  local first = before
  for _, name in ipairs(condition) do
    local low, high = 0, call('ZCARD', name)
    while low < high do
      local middle = math.floor((low + high) / 2)
      local job = Jobs.get(call('ZRANGE', name, middle, middle)[1])
      if job.created < time then low = middle + 1 else high, first = middle, math.min(first, job.seq) end
    end
  end
  return first
end

local function newest(condition, count)
  local found, floor = {}, above + 1
  for _, name in ipairs(condition) do
    local flat = call('ZRANGE', name, before - 1, floor, 'BYSCORE', 'REV', 'LIMIT', 0, count, 'WITHSCORES')
    for index = 1, #flat, 2 do table.insert(found, {id = flat[index], seq = tonumber(flat[index + 1])}) end
    if #flat == 2 * count then floor = found[#found].seq end
  end
  table.sort(found, function(one, other) return one.seq > other.seq end)
  return {unpack(found, 1, math.min(#found, count))}
end

local function keep_those_in(condition, found)
  local ids, listed, kept = {}, {}, {}
  for index, each in ipairs(found) do ids[index] = each.id end
  for _, name in ipairs(ids[1] and condition or {}) do
    for index, score in ipairs(call('ZMSCORE', name, unpack(ids))) do listed[index] = listed[index] or score end
  end
  for index, each in ipairs(found) do
    if listed[index] then table.insert(kept, each) end
  end
  return kept
end

if args['until'] then before = first_since(args['until'], shortest()) end
if args.since then above = math.max(above, first_since(args.since, shortest()) - 1) end

local walked, count = shortest(), conditions[2] and MOST_LOOKED_AT or math.min(args.page, MOST_LOOKED_AT)
local found = newest(walked, count)
local last, ids = found[count], {}
for _, condition in ipairs(conditions) do
  if condition ~= walked then found = keep_those_in(condition, found) end
end
for index = 1, math.min(#found, args.page) do ids[index] = found[index].id end
last = found[args.page] or last
return {ids = ids, above = above, before = last and last.seq}
