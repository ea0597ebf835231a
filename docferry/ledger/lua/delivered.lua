-- The result is at its destination.
--
-- In:  job, fence, remote_id, output, warnings; already_there if an earlier job put it there.

return Turns.complete(function(job, conversion, account)
  Turns.progressed(job, account)
  if job.step == 'download' and conversion.remote_id == args.remote_id then conversion.delivered = true end
  Stores.changed()
  Jobs.succeed(job, args.output, args.already_there, args.warnings)
end)
