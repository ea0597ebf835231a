-- The service no longer has the task, as far as the caller's key can see.
--
-- In:  job, fence, key, remote_id.

local JUST_NOW = 120000

return Turns.complete(function(job, conversion)
  if conversion.remote_id ~= args.remote_id then return Flow.steer(job) end
  -- A launch that was answered with this 404 was not accepted.
  Conversions.close_intent(conversion, args.fence, true)
  local in_doubt = Conversions.in_doubt(conversion)

  if not LAUNCHED[conversion.state] and not in_doubt then
    -- The upload deadline passed, and nothing was paid.
    Conversions.reset(conversion, {generation = conversion.generation, state = 'new'})
    job.expiries = (job.expiries or 0) + 1
    Jobs.set_trouble(job, problem('upload_expired', 'The task expired before its launch, so it is made anew.', true))
    Flow.steer(job)
    -- An upload that always outlasts its deadline must not be repeated without a pause.
    if job.expiries > 2 and job.step then Flow.rest(job, backoff(job.expiries - 2, 1000, 300000)) end
    return
  end

  local payer = conversion.payer and Jobs.get(conversion.payer)
  local owed = job.pays or conversion.leader == job.id or (payer and payer.joined and payer.pays)
  if conversion.key and conversion.key ~= args.key and owed then
    job.troubles = (job.troubles or 0) + 1
    Jobs.set_trouble(job, problem('other_key', 'The task was created with another API key, and this one does not ' ..
      'find it. Start a worker with the first key, or give the job up: docferry cancel ' .. job.id .. ' --abandon',
      true))
    return Flow.rest(job, backoff(job.troubles, 1000, 30000))
  end

  conversion.state, conversion.ended = 'gone', now
  if in_doubt and Jobs.stop_due(job) and (conversion.seen_waiting or 0) > now - JUST_NOW then
    -- The task was watched as it waited for its deadline, and nobody launched it again.
    conversion.unanswered, conversion.doubt_ends, conversion.billed = nil, nil, true
    Jobs.finish(job, Jobs.stop_due(job))
  elseif conversion.leader then
    Conversions.changed(conversion)
  else
    Flow.steer(job)
  end
end)
