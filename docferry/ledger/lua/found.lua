-- Before it paid, a step has found proof of an earlier payment in the store or in the output folder.
--
-- In:  job, fence, proof = {generation, remote_id, paid_at, output}.

return Turns.complete(function(job, _, account)
  Turns.progressed(job, account)
  if not Conversions.adopt(job, args.proof) then Flow.steer(job) end
end)
