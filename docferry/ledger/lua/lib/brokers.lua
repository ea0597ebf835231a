-- The credentials for applications' brokers. They are kept out of every record, and go with their last user.

local MOST_KEPT = 3

local function users(broker)
  return 'secret_users:' .. broker
end

local function known(broker)
  local list = {}
  for line in (call('HGET', 'secrets', broker) or ''):gmatch('[^\n]+') do table.insert(list, line) end
  return list
end

-- The rest of a callback is the application's own JSON, which cjson may refuse.
function Brokers.of(callback)
  return callback:match('"broker": "(%x+)"}$')
end

-- `user` is the name of a job's or an outbox item's record.
function Brokers.hold(broker, user)
  call('SADD', users(broker), user)
end

function Brokers.drop_if_unused(broker)
  if call('EXISTS', users(broker)) == 0 then call('HDEL', 'secrets', broker) end
end

function Brokers.release(broker, user)
  call('SREM', users(broker), user)
  Brokers.drop_if_unused(broker)
end

function Brokers.hold_for_job(job, callbacks)
  for _, callback in ipairs(callbacks or {}) do
    job.brokers = with(job.brokers, Brokers.of(callback))
    Brokers.hold(Brokers.of(callback), 'job:' .. job.id)
  end
end

-- Earlier credentials stay for now, since these may come from a process that has yet to hear of a change.
function Brokers.learn(credentials)
  for broker, text in pairs(credentials or {}) do
    local list = known(broker)
    if not set_of(list)[text] then
      table.insert(list, 1, text)
      call('HSET', 'secrets', broker, table.concat(list, '\n', 1, math.min(#list, MOST_KEPT)))
    end
  end
end

-- The last ones stay, even if two workers disagree on which have worked.
function Brokers.forget(broker, outdated)
  local kept, unwanted = {}, set_of(outdated)
  for _, text in ipairs(known(broker)) do
    if not unwanted[text] then table.insert(kept, text) end
  end
  if kept[1] then call('HSET', 'secrets', broker, table.concat(kept, '\n')) end
end
