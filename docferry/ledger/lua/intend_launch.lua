-- The last check before money is spent, and the record that it may have been.
-- If a launch was in doubt, the caller has just read the task and found it waiting.
--
-- In:  job, fence.
-- Out: {granted = true, start_timeout}, or the reply of a completed step.

local job = Turns.leased()
if not job then return {stale = true} end
local conversion = Conversions.of(job)
local readable = conversion.remote_id ~= nil
if readable and conversion.doubt_ends and conversion.doubt_ends <= job.claimed then conversion.doubt_ends = nil end

-- Where no task can be read, only the same launch again can tell what became of the first.
local must_repeat = not readable and Conversions.in_doubt(conversion)
if must_repeat or (Slots.held(conversion) and Flow.may_launch(job)) then
  conversion.unanswered, conversion.seen_waiting = conversion.unanswered or {}, nil
  conversion.unanswered[tostring(args.fence)] = true
  -- Every launch of a generation must be the same request, so the time that is left is reckoned once.
  if conversion.start_timeout == nil then conversion.start_timeout = job.deadline and job.deadline - now or false end
  return {granted = true, start_timeout = conversion.start_timeout or nil}
end

return Turns.complete(function()
  conversion.seen_waiting = Conversions.in_doubt(conversion) and job.claimed or nil
  Slots.release(conversion)
  Flow.steer(job)
end)
