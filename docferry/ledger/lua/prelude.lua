-- The only names that every file sees. A file's header names the modules of lib/ that it uses.
--
-- Times are milliseconds on Redis's clock. redis-py may run a script twice, so each is idempotent.

local prefix, args = ARGV[1], cjson.decode(ARGV[2])
-- Names this run of Redis. Some managed services refuse INFO in a script, so the caller asks: see ledger/runs.py.
local run_id = ARGV[3]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function call(command, name, ...)
  return redis.call(command, prefix .. name, ...)
end

-- The name of one of an account's keys.
local function under(account_id, name)
  return 'account:' .. account_id .. ':' .. name
end

-- An error as data. model/problems.py has the words for each code.
local function problem(code, facts)
  return {code = code, facts = facts}
end

-- Whether something that ends by itself, such as a worker's presence or a rate limit, is still in force.
local function lasts(condition)
  return condition ~= nil and condition.ends > now
end

-- Doubles from `first` up to `most`. The clock's microseconds supply the jitter.
local function backoff(count, first, most)
  return math.floor(math.min(first * 2 ^ (count - 1), most) * (0.75 + clock[2] % 1000 / 4000))
end

local function set_of(list)
  local set = {}
  for _, item in ipairs(list or {}) do set[item] = true end
  return set
end

-- A list with the item in it once.
local function with(list, item)
  list = list or {}
  if not set_of(list)[item] then table.insert(list, item) end
  return list
end
