-- The conversion has a remote task, or needs none before its launch.
--
-- In:  job, fence, key, remote_id.
-- Out: a step result; see lib/step.lua.
-- Uses: Conversions, Flow, Step

return Step.succeed(function(job, conversion)
  Conversions.move(conversion, 'create')
  conversion.remote_id, conversion.key, conversion.creating = args.remote_id, args.key, nil
  Flow.advance(job)
end)
