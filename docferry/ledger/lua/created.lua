-- The conversion has a remote task, or needs none before its launch.
--
-- In:  job, fence, key, remote_id.

return Turns.complete(function(job, conversion, account)
  conversion.state, conversion.remote_id, conversion.key, conversion.creating = 'created', args.remote_id, args.key, nil
  Turns.progressed(job, account)
  Flow.steer(job)
end)
