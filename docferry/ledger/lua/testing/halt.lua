-- For docferry.testing, after a test: lets no step and no watch begin, as a rate limit would.
--
-- In:  nothing.
-- Out: whether all that had begun has ended.
-- Uses: Accounts, Blockers, Jobs, Outbox

local HALTED, LATER = {code = 'halted', message = 'The test has ended.'}, now + 60000

local at_rest = true
for _, id in ipairs(call('SMEMBERS', 'accounts')) do
  local account = Accounts.get(id)
  Blockers.set(id, 'rate_limited', nil, LATER).error = HALTED
  at_rest = at_rest and not lasts(account.duty)
  for _, job_id in ipairs(call('ZRANGE', under(id, 'due'), 0, -1)) do
    at_rest = at_rest and Jobs.get(job_id).turn ~= 'leased'
  end
end
for _, queue in ipairs(call('KEYS', Outbox.queue('*'))) do
  for _, id in ipairs(redis.call('ZRANGE', queue, 0, -1)) do
    if Outbox.get(id).leased then at_rest = false else redis.call('ZADD', queue, LATER, id) end
  end
end
return at_rest
