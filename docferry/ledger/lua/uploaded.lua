-- The service has the file. The job lines up for a token, and takes one at once if one is free.
--
-- In:  job, fence.

return Turns.complete(function(job, conversion, account)
  conversion.state = 'uploaded'
  Turns.progressed(job, account)
  Flow.steer(job)
end)
