-- The result is at its destination.
--
-- In:  job, fence, output, warnings; already_there if an earlier job put it there; and stamp, by which a later
--      job can tell that the output is untouched and copy it.

return Turns.complete(function(job, conversion, account)
  Turns.progressed(job, account)
  job.output, job.warnings = args.output, args.warnings
  job.already_there = args.already_there and not job.pays or nil
  if args.stamp then conversion.copy = {location = args.output, stamp = args.stamp} end
  if not job.already_there then count('pages_delivered', job.pages) end
  Jobs.finish(job, 'succeeded')
end)
