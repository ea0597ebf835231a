-- Has the conversion go on in parts, if that is asked for or some of them are paid for already.
--
-- In:  job, fence, remote_id; asked; parts = {conversion, range, pages, name, kept: whether the store has its result}.
-- Out: {whole = true} if the step is to go on, or else a step result; see lib/step.lua.
-- Uses: Conversions, Flow, Leases, Splits, Step, Tokens

local job = Leases.callers_job()
if job and not args.asked and not Splits.is_begun(Conversions.of(job), args.parts) then return {whole = true} end

return Step.succeed(function(_, conversion)
  for _, part in ipairs(args.parts) do part.kept = nil end
  local task = {generation = conversion.generation, state = 'created', remote_id = args.remote_id, parts = args.parts}
  Conversions.replace_task(conversion, 'adopt', task)
  job.split, conversion.leader = true, nil
  Tokens.release(conversion)
  Flow.advance(job)
  Flow.advance_all(conversion)
end)
