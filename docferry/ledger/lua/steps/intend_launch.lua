-- The last check before money is spent, and the record that it may have been.
-- If a launch was in doubt, the caller has just read the task and found it waiting.
--
-- In:  job, fence, and free if the launch costs nothing.
-- Out: {granted = true, start_timeout}, or else a step result; see lib/step.lua.
-- Uses: Conversions, Flow, Jobs, Leases, Step, Tokens, Waiting

local job = Leases.callers_job()
if not job then return {} end
local conversion = Conversions.of(job)
local readable = conversion.remote_id ~= nil
if readable and conversion.doubt_ends and conversion.doubt_ends <= job.turn_at then conversion.doubt_ends = nil end

-- Where no task can be read, only the same launch again can tell what became of the first.
local must_repeat = not readable and Conversions.in_doubt(conversion)
if must_repeat or (Tokens.is_held_by(conversion) and Waiting.may_launch(job)) then
  conversion.unanswered, conversion.seen_waiting = conversion.unanswered or {}, nil
  conversion.unanswered[tostring(args.fence)] = true
  if args.free then conversion.billed = true end
  -- Every launch of a generation must be the same request, so the time that is left is reckoned once.
  local deadline = Jobs.deadline(job)
  if conversion.start_timeout == nil then conversion.start_timeout = deadline and deadline - now or false end
  return {granted = true, start_timeout = conversion.start_timeout or nil}
end

return Step.finish(function()
  conversion.seen_waiting = Conversions.in_doubt(conversion) and job.turn_at or nil
  Tokens.release(conversion)
  Flow.advance(job)
end)
