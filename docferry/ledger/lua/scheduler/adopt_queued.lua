-- Lets queued jobs whose conversions turn out to be paid for collect them, ahead of any pause, cancel or deadline.
--
-- In:  account id; kind: jobs, or parts for the jobs of parts; after: the sequence number to go on from.
-- Out: the number to go on from next, or false at the end.
-- Uses: Conversions, Flow, Jobs

local queued = under(args.account, args.kind .. ':queued')
local ids = call('ZRANGE', queued, '(' .. args.after, '+inf', 'BYSCORE', 'LIMIT', 0, 500)
for _, id in ipairs(ids) do
  local job = Jobs.get(id)
  if job.status == 'queued' and Conversions.can_be_asked_for(job) then Flow.advance(job) end
end
return ids[1] and Jobs.get(ids[#ids]).seq
