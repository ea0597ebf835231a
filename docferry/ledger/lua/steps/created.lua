-- The conversion has a remote task, or needs none before its launch.
--
-- In:  job, fence, key, remote_id, and expires: when the service drops the task if it is still unlaunched.
-- Out: a step result; see lib/step.lua.
-- Uses: Conversions, Flow, Step

return Step.succeed(function(job, conversion, account)
  Conversions.move(conversion, 'create')
  conversion.remote_id, conversion.key, conversion.creating = args.remote_id, args.key, nil
  -- A date that has already passed says more about the clocks than about the task.
  conversion.expires = (args.expires or 0) > now and args.expires or nil
  account.upload_life = conversion.expires and conversion.expires - now
  Flow.advance(job)
end)
