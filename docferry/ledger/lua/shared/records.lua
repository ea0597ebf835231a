-- Every key of the ledger. All start with the prefix; a "record" is one JSON string.
--
--   format                 the version of everything below
--   migration              record: how far the change from an older format has come
--   id                     a random name, which the ledger's uploads carry in the store
--   epoch                  record: the run of Redis in which no write has been lost
--   sequence               counter: orders jobs, batches and turns
--   job:ID                 record: what a caller asked for, and how far it has come
--   places                 hash, destination -> the unfinished job that has reserved it
--   batches                zset of batch ids, by sequence
--   batch:ID               record
--   batch:ID:entries       list: a job id (marked '=' if it was a repeat), or a refusal as JSON
--   batch:ID:open          set: its unfinished jobs
--   batch:ID:missing       set: its failed and cancelled jobs
--   batch:ID:ended         list: its jobs, in the order in which they ended
--   idle_batches           zset of batches that are unsealed or added no job, by their last change
--   budgets, budget:NAME   set of names; record
--   payments, payment:N    zset of numbers, by time; record: one launch that the service accepted. Never dropped
--   stores                 record: what each worker's store holds, and whether it can take more
--   store_changes          counter: rises whenever a store is worth measuring again
--   discarded              zset of results that every store is to delete, by time
--   errand:ID              record: a webhook, callback, refund or deletion that is owed
--   errands:LINE           zset of errand ids, by due time
--   secrets                hash, reference -> an application's broker settings, kept out of every record
--   mounts:HOST            set: the mount points that a host's output folders were made under
--   temporary              hash, output folder -> the jobs that keep it from being deleted
--   expiry                 zset of finished records' names, by last use
--   metrics                hash of counters
--   broker:QUEUE           Celery's message lists, which the scripts only look at
--   accounts, account:A    set of ids; record: workers, pauses, the watcher's findings
--
-- Under account:A:
--   jobs:STATUS            zset of job ids, by sequence
--   conversion:ID          record: what the vendor is paid for
--   followers:ID           set: jobs that wait on the job that leads that conversion
--   found                  hash, conversion id -> the task that the last walk of the lists found
--   lanes:OWNER            zset of open lanes, by priority and then by turn
--   lane:LANE              zset of queued job ids, by sequence
--   resting:LANE           set: the lane's unlaunched jobs in backoff
--   window                 zset: jobs being staged or ready, by priority
--   ready                  zset: uploaded jobs that want a token, by priority and then by turn
--   tokens                 set: the conversions that hold a slot
--   released               set: tasks whose token came back since the watcher last set out
--   running                hash, job id -> what the watcher needs to know of its task
--   unsaved                set: conversions whose paid result is still only at the service
--   due                    zset of job ids, by when the dispatcher next looks at each
--   deadlines              zset of job ids, by when each must stop if still unlaunched
--   troubled               zset of job ids, by when their present trouble began
--   passed                 hash, queue -> when its most recently claimed message was sent
--   samples                list: milliseconds a page of recent conversions
--   events                 zset: ids of the service's recent webhooks
--   history                list: slot use, sampled for the last hour
--
-- Times are milliseconds on Redis's clock. redis-py may run a script twice, so each is idempotent.

local prefix, args = ARGV[1], cjson.decode(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local Accounts, Admission, Batches, Budgets, Conversions, Errands, Flow = {}, {}, {}, {}, {}, {}, {}
local Jobs, Payments, Queue, Records, Slots, Stores, Turns, Watch = {}, {}, {}, {}, {}, {}, {}, {}

local function call(command, name, ...)
  return redis.call(command, prefix .. name, ...)
end

local function under(account_id, name)
  return 'account:' .. account_id .. ':' .. name
end

local function contains(list, wanted)
  for _, item in ipairs(list or {}) do
    if item == wanted then return true end
  end
  return false
end

local function set_of(list)
  local set = {}
  for _, item in ipairs(list or {}) do set[item] = true end
  return set
end

-- A list with the item in it once.
local function with(list, item)
  list = list or {}
  if not contains(list, item) then list[#list + 1] = item end
  return list
end

local function problem(code, message, retryable, field)
  return {code = code, message = message, retryable = retryable or false, field = field}
end

-- Doubles from `first` up to `most`. The clock's microseconds supply the jitter.
local function backoff(count, first, most)
  return math.floor(math.min(first * 2 ^ (count - 1), most) * (0.75 + clock[2] % 1000 / 4000))
end

local function count(metric, amount)
  call('HINCRBY', 'metrics', metric, amount)
end

-- Scripts change records as plain tables. Those that changed are written back when the script ends.
local loaded, as_read = {}, {}

function Records.get(name)
  if loaded[name] == nil then
    local text = call('GET', name)
    loaded[name] = text and cjson.decode(text)
    as_read[name] = text and cjson.encode(loaded[name])
  end
  return loaded[name] or nil
end

function Records.put(name, record)
  loaded[name] = record
  return record
end

function Records.delete(name)
  loaded[name] = false
  call('DEL', name)
  call('ZREM', 'expiry', name)
end

function Records.forget_changes()
  loaded = {}
end

function Records.retire(name)
  call('ZADD', 'expiry', now, name)
end

function Records.keep(name)
  call('ZREM', 'expiry', name)
end

-- Reasons to wake the dispatchers sooner than their next regular look.
local urgent = {}

local function ring(reason, at)
  urgent[reason] = at and at < now + 1000 or nil
end

local function commit(reply)
  for name, record in pairs(loaded) do
    local text = record and cjson.encode(record)
    if text and text ~= as_read[name] then call('SET', name, text) end
  end
  local bells = {}
  for reason in pairs(urgent) do bells[reason:find('^evt_') and 'bell:errands' or 'bell:steps'] = true end
  for bell in pairs(bells) do call('PUBLISH', bell, '') end
  return cjson.encode(reply or false)
end
