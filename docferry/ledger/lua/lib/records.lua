-- Every key of the ledger. All start with the prefix. A "record" is one JSON string, whose schema is a Python class.
-- Records are the truth. lib/mending.lua derives the keys that only help to find them.
--
--   format                 the version of everything below
--   migration              record: how far the change from an older format has come
--   begun, ended           counters of the scripts that write. If they differ, the indexes must be mended
--   mending                record: how far the rebuilding of the indexes has come, or when it ended
--   room                   never exists: writing to it shows whether Redis is full
--   id                     the ledger's name, which marks what is its own in a store or an output folder
--   epoch                  record: the run of Redis in which no write has been lost
--   sequence               counter: orders jobs, batches and payments
--   job:ID                 record: what a caller asked for, and how far it has come
--   places                 hash, destination -> the unfinished job that has reserved it
--   batches                zset of batch ids, by sequence
--   batch:ID               record
--   batch:ID:seen          set: the unfinished jobs that it has, until it is sealed
--   batch:ID:ended         list: its jobs, in the order in which they ended
--   part:ID                record: some entries in a row, shared by every batch that has the same
--   part:ID:open           set: its unfinished jobs
--   part:ID:missing        set: its failed and cancelled jobs
--   part:ID:waiting        set: the batches to look at again when it has no open job
--   part_users             hash, part id -> how often batches have it
--   settled_parts          set: parts with no open job, whose waiting batches have yet to be looked at
--   idle_batches           zset of batches that are unsealed or added no job, by their last change
--   budgets, budget:NAME   set of names; record
--   tenants, tenant:ID     set of ids; record: a tenant's name and limits, and its pages this month
--   tenant:ID:jobs         zset of job ids, by sequence
--   tenant:ID:payments     zset of payments' numbers, by time
--   tenant:ID:records      set: the names of its batches, conversions and deliveries that may outlive its jobs
--   holders:SIDE:LIMIT     zset of the batches that hold pages in a budget or a tenant's month, by their pages
--   metadata:DIGEST        zset of the ids of the jobs with one key and value, by sequence
--   conversion_jobs:XXX    zset of job ids, for the conversions whose ids start so, by the next digits
--   erasures               zset: the files of erased records, as JSON, by when no worker can still write them
--   payments, payment:N    zset of ids, by time; record: one launch that the service accepted. Never dropped
--   stores                 record: what each worker's store holds, and whether it can take more
--   store_changes          counter: rises whenever a store is worth measuring again
--   discarded              zset of results that every store is to delete, by time
--   errand:ID              record: an outbox item, which is a webhook, callback, refund or deletion that is owed
--   errands:QUEUE          zset of outbox items, by due time. Each receiver of webhooks or callbacks has its own
--   receivers:KIND         zset of the queues of webhooks, or of callbacks, by when each has its next turn
--   failing_receivers      set: those of them whose last attempt failed
--   secrets                hash, an application's broker -> its credentials, one a line, the newest first
--   secret_users:BROKER    set: the records of the jobs and callbacks that may need them
--   canvas:ID              record: an application's `convert` task: its job and callback, and how it has ended
--   mounts:HOST            set: the mount points that a host's output folders were made under
--   temporary              hash, output folder -> the jobs that keep it from being deleted
--   expiry                 zset of finished records' names, by last use
--   metrics                hash of counters
--   broker:QUEUE           Celery's message lists, which the scripts only look at
--   accounts, account:A    set of ids; record: its workers, and what the watcher saw
--
-- Under account:A:
--   jobs:STATUS            zset of job ids, by sequence
--   parts:STATUS           the same, of the jobs of parts; see splits.lua
--   warning:CODE           zset of the ids of the jobs with that warning, by sequence
--   blocker:CODE:SCOPE     record: why some of its work waits; see blockers.lua
--   blockers               zset of the names of those that end, by that time
--   conversion:ID          record: what the service is paid for
--   followers:ID           set: jobs that wait on the job that leads that conversion
--   found                  hash, conversion id -> the task that the last reconciling found
--   surveyed               hash, conversion id -> the best task in the pages that reconciling has read so far
--   shares:OWNER           zset of the shares that have a job to offer, by its tag; see shares.lua
--   share:SHARE            record: one tenant's waiting work of one priority
--   share:SHARE:lanes      zset of its open lanes, by the rank of each one's next job
--   parked                 hash, a share or a lane that is set aside -> the lane whose next job says why
--   queue:LANE             zset of queued jobs, by rank and then by sequence; see queue.lua
--   queue:LANE:longest     zset: the same jobs, if they are a batch's, the longest first
--   queue:LANE:batch       record: their pages, and how far the batch has come
--   queue:LANE:snoozed     set: the lane's unlaunched jobs that are snoozed
--   window                 zset: jobs being staged or ready, by tag
--   ready                  zset: uploaded jobs that want a token, by tag
--   tokens                 set: the conversions that hold a slot
--   released               set: tasks whose token came back since the watcher last set out
--   running                hash, job id -> what the watcher needs to know of its task
--   unsaved                set: conversions whose paid result is still only at the service
--   due                    zset of job ids, by when the dispatcher next looks at each
--   copies                 zset: jobs that are to download a result that they didn't pay for, by turn
--   copy_turns             hash, priority and tenant -> the last turn that it was given
--   deadlines              zset of job ids, by when each must stop if still unlaunched
--   troubled               zset of job ids, by when their present trouble began
--   KINDs:pending, :failed zsets of each kind of outbox item, by when each came into that state
--   passed                 hash, queue -> when its most recently claimed message was sent
--   samples                list: milliseconds a page of recent conversions
--   events                 zset: ids of the service's recent webhooks
--   history                list: slot use, sampled for the last hour
-- Uses: Constants

local format, migrating, begun, ended =
  unpack(call('MGET', 'format', prefix .. 'migration', prefix .. 'begun', prefix .. 'ended'))
if tonumber(format or Constants.FORMAT) > Constants.FORMAT then
  error(redis.error_reply('NEWER_FORMAT'))
elseif (migrating or tonumber(format or Constants.FORMAT) < Constants.FORMAT) and not args.migrating then
  error(redis.error_reply('OLDER_FORMAT'))
end

-- Redis keeps the writes of a script that fails, and after a power cut it may apply part of one, even at a later
-- restart. `begun` is raised and `ended` is set, so either leaves them apart until the ledger is mended.
local damage = (begun or 0) - (ended or 0)
if damage ~= 0 and not args.migrating and not args.mending then
  -- A script that keeps failing must not keep the ledger busy with mending.
  local last = cjson.decode(call('GET', 'mending') or '{}')
  if not (last.run_id == run_id and lasts(last.pause)) then error(redis.error_reply('DAMAGED')) end
end

function Records.are_damaged()
  return damage ~= 0
end

function Records.set_damaged(is_damaged)
  damage = is_damaged and 1 or 0
end

-- Scripts change records as plain tables. Those that changed are written back when the script ends.
local loaded, as_read, reads = {}, {}, 0
-- Lua can pass about 8,000 arguments.
local MOST_ARGUMENTS = 7000

function Records.get(name)
  if loaded[name] == nil then
    local text = call('GET', name)
    reads = reads + 1
    loaded[name] = text and cjson.decode(text)
    as_read[name] = text and cjson.encode(loaded[name])
  end
  return loaded[name] or nil
end

-- For a name that an index gave. If the record is missing, the script fails as one that has done damage.
function Records.listed(name)
  if Records.get(name) then return Records.get(name) end
  redis.pcall('INCR', prefix .. 'begun')
  error('an index names ' .. name .. ', which has no record')
end

function Records.exists(name)
  if loaded[name] == nil then return call('EXISTS', name) == 1 end
  return loaded[name] ~= false
end

-- A measure of the work that the script has done.
function Records.reads()
  return reads
end

function Records.put(name, record)
  loaded[name] = record
  return record
end

function Records.delete(name)
  loaded[name], as_read[name] = false, false
  call('DEL', name)
  call('ZREM', 'expiry', name)
end

-- Starts the record's retention time.
function Records.retire(name)
  call('ZADD', 'expiry', now, name)
end

function Records.keep(name)
  call('ZREM', 'expiry', name)
end

-- In one command, so that a log that ends inside this script has all of its records or none.
function Records.save()
  local changed = {}
  for name, record in pairs(loaded) do
    local text = record and cjson.encode(record)
    if text and text ~= as_read[name] then
      table.insert(changed, prefix .. name)
      table.insert(changed, text)
    end
  end
  if not changed[1] and not writing.number then return end
  table.insert(changed, prefix .. 'ended')
  table.insert(changed, (writing.number or redis.call('INCR', prefix .. 'begun')) - damage)
  for first = 1, #changed, MOST_ARGUMENTS do
    redis.call('MSET', unpack(changed, first, math.min(first + MOST_ARGUMENTS - 1, #changed)))
  end
end
