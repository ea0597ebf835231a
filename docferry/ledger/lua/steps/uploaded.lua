-- The service has the file. The job lines up for a token, and takes one at once if one is free.
--
-- In:  job, fence.
-- Out: a step result; see lib/step.lua.
-- Uses: Conversions, Flow, Step

return Step.succeed(function(job, conversion)
  Conversions.move(conversion, 'upload')
  -- The service took the file after the date, so the date doesn't hold.
  if (conversion.expires or now) <= now then conversion.expires = nil end
  Flow.advance(job)
end)
