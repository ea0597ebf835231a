-- The result is at its destination. For a part, that is the store.
--
-- In:  job, fence, remote_id, output, warnings; already_there if an earlier job put it there.
-- Out: a step result; see lib/step.lua.
-- Uses: Flow, Lifecycle, Splits, Step, Stores

return Step.succeed(function(job, conversion)
  if job.whole then return Flow.finish(job, 'succeeded') end
  if job.step == 'download' and conversion.remote_id == args.remote_id then conversion.delivered = true end
  for _, part in ipairs(Splits.conversions(conversion)) do
    part.delivered = part.state == 'succeeded' or nil
    Stores.discard(part)
  end
  Stores.changed()
  Lifecycle.succeed(job, args.output, args.already_there, args.warnings)
end)
