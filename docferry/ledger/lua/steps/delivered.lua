-- The result is at its destination.
--
-- In:  job, fence, remote_id, output, warnings; already_there if an earlier job put it there.
-- Out: a step result; see lib/step.lua.
-- Uses: Lifecycle, Step, Stores

return Step.succeed(function(job, conversion)
  if job.step == 'download' and conversion.remote_id == args.remote_id then conversion.delivered = true end
  Stores.changed()
  Lifecycle.succeed(job, args.output, args.already_there, args.warnings)
end)
