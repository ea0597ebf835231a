-- The service no longer has the task, as far as the caller's key can see.
--
-- In:  job, fence, key, remote_id, and free if its work costs nothing.
--      From a download also store, which lacks the result too, output, where the result last lay in the
--      output folder, and that place's id as output_place if it is still there, with the warnings about that copy.
-- Out: a step result; see lib/step.lua.
-- Uses: Conversions, Flow, Jobs, Leases, Lifecycle, Step, Stores, Tokens

local JUST_NOW = 120000
-- A 404 can be wrong for a while. It is believed when it has lasted this long, with no longer gap between looks.
local STEADY_FOR, LONGEST_GAP = 180000, 120000

local function upload_again(job, conversion)
  Conversions.replace_task(conversion, 'expire_upload', {generation = conversion.generation})
  Jobs.set_trouble(job, problem('upload_expired'))
  Flow.advance(job)
  local expiries = 0
  for _, entry in ipairs(job.timeline) do expiries = expiries + (entry[2] == 'upload_expired' and 1 or 0) end
  -- An upload that always outlasts its deadline must not be repeated without a pause.
  if expiries > 2 and job.step then Flow.snooze(job, backoff(expiries - 2, 1000, 300000)) end
end

local function wait(job, code, facts)
  Jobs.count_failure(job, problem(code, facts))
  Flow.snooze(job, Jobs.retry_delay(job, 1000, 30000))
end

local function waits_for_copy(job)
  return job.trouble ~= nil and job.trouble.code == 'copy_reserved'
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

return Step.finish(function(job, conversion)
  if conversion.remote_id ~= args.remote_id then return Flow.advance(job) end
  -- A launch that was answered with this 404 was not accepted.
  Conversions.close_intent(conversion, args.fence, true)
  local in_doubt = Conversions.in_doubt(conversion)
  if not Conversions.is_launched(conversion) and not in_doubt then return upload_again(job, conversion) end

  local store, alive
  if job.step == 'download' then
    Stores.stop_expecting(conversion)
    store, alive = other_store(conversion)
    job.store = store
    if alive then return Leases.schedule(job, 'download') end
    if args.output and not job.temporary_out then conversion.output = args.output end
    if args.output_place then
      local holder = Jobs.get(call('HGET', 'places', args.output_place) or '')
      if not (holder and holder.overwrite and holder.conversion ~= job.conversion) then
        return Lifecycle.succeed(job, args.output, true, args.warnings)
      end
      -- Each of two jobs may be about to replace the other's copy, so one must give up.
      if not (waits_for_copy(job) and waits_for_copy(holder)) then return wait(job, 'copy_reserved', {job = holder.id}) end
    end
  end

  if args.free then
    if job.step ~= 'download' then Conversions.move(conversion, 'lose') end
    job.store = nil
    Jobs.clear_trouble(job)
    return Flow.begin_again(job, conversion, 'task_forgotten')
  end

  if not conversion.delivered and not (job.pay_again and Conversions.paid_at(job) and Jobs.may_pay(job)) then
    local host = store and ((Stores.all()[store] or {}).host or 'another host')
    if host then return wait(job, 'other_store', {job = job.id, host = host}) end
    if conversion.key and conversion.key ~= args.key then return wait(job, 'other_key', {job = job.id}) end
  end

  if in_doubt and Jobs.stop_due(job) and (conversion.seen_waiting or 0) > now - JUST_NOW then
    -- The task was watched as it waited for its deadline, and nobody launched it again.
    Conversions.move(conversion, 'lose')
    Conversions.end_doubt(conversion)
    conversion.billed = true
    Flow.finish(job, Jobs.stop_due(job))
  elseif not conversion.delivered and not is_steadily_missing(conversion) then
    -- The service doesn't list it as running, so it holds no slot.
    Tokens.release(conversion)
    wait(job, 'result_missing')
  elseif job.step ~= 'download' then
    Conversions.move(conversion, 'lose')
    Flow.advance_all(conversion)
  elseif Jobs.may_pay(job) then
    Jobs.clear_trouble(job)
    Flow.withdraw(job)
    Conversions.renew(conversion)
    Flow.requeue(job)
  else
    Flow.finish(job, 'failed', Jobs.expired(job))
  end
end)
