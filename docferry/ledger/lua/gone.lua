-- The service no longer has the task, as far as the caller's key can see.
--
-- In:  job, fence, key, remote_id. From a download also store, which lacks the result too, output, where the
--      result last lay in the output folder, and that place's id as output_place if it is still there.

local JUST_NOW = 120000
-- A 404 can be wrong for a while. It is believed when it has lasted this long, with no longer gap between looks.
local STEADY_FOR, LONGEST_GAP = 180000, 120000

local function upload_again(job, conversion)
  Conversions.reset(conversion, {generation = conversion.generation, state = 'new'})
  job.expiries = (job.expiries or 0) + 1
  Jobs.set_trouble(job, problem('upload_expired', 'The task expired before its launch, so it is made anew.', true))
  Flow.steer(job)
  -- An upload that always outlasts its deadline must not be repeated without a pause.
  if job.expiries > 2 and job.step then Flow.rest(job, backoff(job.expiries - 2, 1000, 300000)) end
end

local function wait(job, code, message)
  job.troubles = (job.troubles or 0) + 1
  Jobs.set_trouble(job, problem(code, message, true))
  Flow.rest(job, backoff(job.troubles, 1000, 30000))
end

-- Forgets the caller's store. Returns another that has the result, and whether a worker of that one is alive.
local function other_store(conversion)
  local others, alive = {}, nil
  for _, id in ipairs(conversion.stores or {}) do
    if id ~= args.store then
      table.insert(others, id)
      if Stores.serves(id, conversion.account) then alive = id end
    end
  end
  conversion.stores = others[1] and others or nil
  return alive or others[1], alive ~= nil
end

local function is_steadily_missing(conversion)
  local missing = conversion.missing
  if not missing or (missing.last - missing.since < STEADY_FOR and now - missing.last > LONGEST_GAP) then
    missing = {since = now}
  end
  conversion.missing, missing.last = missing, now
  return now - missing.since >= STEADY_FOR
end

return Turns.complete(function(job, conversion)
  if conversion.remote_id ~= args.remote_id then return Flow.steer(job) end
  -- A launch that was answered with this 404 was not accepted.
  Conversions.close_intent(conversion, args.fence, true)
  local in_doubt = Conversions.in_doubt(conversion)
  if not LAUNCHED[conversion.state] and not in_doubt then return upload_again(job, conversion) end

  local store, alive
  if job.step == 'download' then
    Stores.stop_expecting(conversion)
    store, alive = other_store(conversion)
    job.store = store
    if alive then return Turns.schedule(job, 'download') end
    if args.output and not job.temporary_out then conversion.output = args.output end
    if args.output_place then
      local holder = Jobs.get(call('HGET', 'places', args.output_place) or '')
      if not (holder and holder.overwrite and holder.conversion ~= job.conversion) then
        return Jobs.succeed(job, args.output, true)
      end
      return wait(job, 'copy_reserved', 'Job ' .. holder.id .. ' is about to replace the last copy of the result.')
    end
  end

  local give_up = ', or give the job up: docferry cancel ' .. job.id .. ' --abandon'
  if not conversion.delivered and not (job.pay_again and Conversions.paid_at(job) and Jobs.may_pay(job)) then
    if store then
      local known = Stores.all()[store]
      return wait(job, 'other_store', 'The result is only in the store of ' .. (known and known.host or 'another host') ..
        '. Start a worker there' .. give_up)
    elseif conversion.key and conversion.key ~= args.key then
      return wait(job, 'other_key', 'The task was created with another API key, and this one does not find it. ' ..
        'Start a worker with the first key' .. give_up)
    end
  end

  if in_doubt and Jobs.stop_due(job) and (conversion.seen_waiting or 0) > now - JUST_NOW then
    -- The task was watched as it waited for its deadline, and nobody launched it again.
    conversion.state, conversion.ended = 'gone', now
    conversion.unanswered, conversion.doubt_ends, conversion.billed = nil, nil, true
    Jobs.finish(job, Jobs.stop_due(job))
  elseif not conversion.delivered and not is_steadily_missing(conversion) then
    -- The service doesn't list it as running, so it holds no slot.
    Slots.release(conversion)
    wait(job, 'result_missing', 'The service does not find the task. It is asked again for a few minutes.')
  elseif job.step ~= 'download' then
    conversion.state, conversion.ended = 'gone', now
    Conversions.changed(conversion)
  elseif Jobs.may_pay(job) then
    Jobs.clear_trouble(job)
    Flow.withdraw(job)
    Conversions.renew(conversion)
    Conversions.leave(job)
    Queue.add(job)
  else
    Jobs.finish(job, 'failed', Jobs.expired(job))
  end
end)
