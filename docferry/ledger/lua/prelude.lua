-- The only names that every file sees. A file's header names the modules of lib/ that it uses.
--
-- Times are milliseconds on Redis's clock. redis-py may run a script twice, so each is idempotent.

local prefix, args = ARGV[1], cjson.decode(ARGV[2])
-- Names this run of Redis. Some managed services refuse INFO in a script, so the caller asks: see ledger/runs.py.
local run_id = ARGV[3]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- The name of one of an account's keys.
local function under(account_id, name)
  return 'account:' .. account_id .. ':' .. name
end

-- An error as data. model/problems.py has the words for each code.
local function problem(code, facts)
  return {code = code, facts = facts}
end

-- Whether a worker's presence, a lease or a blocker is still in force. One with no end lasts until it is lifted.
local function lasts(condition)
  return condition ~= nil and (condition.ends or math.huge) > now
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

local READS = set_of({
  'GET', 'MGET', 'EXISTS', 'KEYS', 'PUBLISH', 'HGET', 'HGETALL', 'HEXISTS', 'LINDEX', 'LLEN', 'LRANGE', 'SCARD',
  'SISMEMBER', 'SMEMBERS', 'SRANDMEMBER', 'ZCARD', 'ZCOUNT', 'ZMSCORE', 'ZRANGE', 'ZRANK', 'ZSCORE',
})
local writing = {}

-- A script counts itself before its first write, so that one that stops half-way is noticed; see lib/records.lua.
local function call(command, name, ...)
  if not READS[command] and not writing.number then writing.number = redis.call('INCR', prefix .. 'begun') end
  return redis.call(command, prefix .. name, ...)
end
