-- A job that didn't pay for its result takes its turn to download it: by priority, with the tenants taking turns.
--
-- Only a few are sent at a time, so thousands of them hold up neither an upload nor a result that was just bought.
-- Uses: Constants, Jobs, Shares, WakeUps

local AT_LEAST_EVERY = 1000

local function line(account_id)
  return under(account_id, 'copies')
end

function Copies.line_up(job)
  local start, finish = Shares.score(job.priority, 0), Shares.score(job.priority + 1, 0)
  local first = call('ZRANGE', line(job.account), start, finish, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
  local turns, tenant = under(job.account, 'copy_turns'), job.priority .. ':' .. (job.tenant_id or '')
  local turn = math.max(tonumber(first[2]) or start, tonumber(call('HGET', turns, tenant)) or start) + 1
  call('HSET', turns, tenant, turn)
  call('ZADD', line(job.account), turn, job.id)
  job.turn = 'in_line'
  Copies.wake(job.account)
end

function Copies.remove(job)
  call('ZREM', line(job.account), job.id)
  if call('EXISTS', line(job.account)) == 0 then call('DEL', under(job.account, 'copy_turns')) end
end

function Copies.wake(account_id)
  if call('EXISTS', line(account_id)) == 1 then WakeUps.set('dispatcher', 'copies', now) end
end

function Copies.first(account)
  local id = call('ZRANGE', line(account.id), 0, 0)[1]
  return id and Jobs.listed(id)
end

-- How many may be sent on that route now. Workers take downloads before uploads, which a free slot may be waiting for.
function Copies.room(account, route)
  local downloads, uploads = route .. '.' .. Constants.QUEUE_OF.download, route .. '.' .. Constants.QUEUE_OF.upload
  local most = 2 * account.slots
  if call('EXISTS', 'broker:' .. uploads) == 1 then
    most = tonumber(call('HGET', under(account.id, 'passed'), downloads) or 0) < now - AT_LEAST_EVERY and 1 or 0
  end
  return most - call('LLEN', 'broker:' .. downloads)
end
