-- Before it paid, a step has found proof of an earlier payment in the store or in the output folder.
--
-- In:  job, fence, proof = {generation, remote_id, paid_at, output}.
-- Out: a step result; see lib/step.lua.
-- Uses: Flow, Lifecycle, Step

return Step.succeed(function(job)
  if not Lifecycle.adopt_payment(job, args.proof) then Flow.advance(job) end
end)
