-- Before it paid, a step has found proof of an earlier payment, or a task that is to be launched in place of its own.
--
-- In:  job, fence, proof; see conversion.py.
-- Out: a step result; see lib/step.lua.
-- Uses: Flow, Lifecycle, Step

return Step.succeed(function(job)
  if not Lifecycle.adopt(job, args.proof) then Flow.advance(job) end
end)
