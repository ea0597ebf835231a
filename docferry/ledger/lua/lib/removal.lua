-- Takes finished records out of the ledger, after their retention time or because they are erased.
-- Uses: Batches, Canvas, Conversions, Indexes, Outbox, Parts, Records, Splits, Stores

function Removal.drop(name, record)
  Outbox.drop_subject(name, record)
  Canvas.release(record, function() return true end)
  Records.delete(name)
end

function Removal.drop_batch(batch)
  for _, id in ipairs(Parts.ids_of(batch)) do Parts.release(id) end
  for _, name in ipairs({'ended', 'seen'}) do call('UNLINK', Batches.key(batch.id, name)) end
  call('ZREM', 'batches', batch.id)
  Indexes.remove_record(batch.tenant_id, 'batch:' .. batch.id)
  Removal.drop('batch:' .. batch.id, batch)
end

-- Even webhooks that are still owed. A callback tells only the job's id, and a workflow may be waiting for it.
function Removal.erase_webhooks(subject)
  for _, id in ipairs(subject.deliveries or {}) do
    if (Outbox.get(id) or {}).kind == 'webhook' then Outbox.delete(id) end
  end
end

-- The same bytes become a new order. The record stays, with a higher generation and nothing else, because the service
-- may still list the task, and reconciling would bring its result back.
function Removal.forget_conversion(conversion)
  local name = Conversions.record_name(conversion.account, conversion.id)
  Conversions.renew(conversion, 'forget')
  Indexes.remove_record(conversion.tenant_id, name)
  conversion.paid_at, conversion.output, conversion.tenant_id = nil, nil, nil
  Records.keep(name)
end

-- Unless another job still has a claim to its result.
function Removal.erase_conversion(conversion, busy)
  if Indexes.any_job_of(conversion.account, conversion.id) then return end
  for _, part in ipairs(Splits.conversions(conversion)) do Removal.erase_conversion(part, busy) end
  if conversion.paid_generation then Stores.erase_results(conversion, busy) end
  Removal.forget_conversion(conversion)
end

-- `busy` says that a worker may be writing the job's result at this moment. `queue` is given if it has had messages.
function Removal.erase_job(job, busy, queue)
  Indexes.remove_job(job)
  for _, id in ipairs(job.parts or {}) do call('SREM', Parts.key(id, 'missing'), job.id) end
  if job.temporary_out and call('HINCRBY', 'temporary', job.temporary_out, -1) <= 0 then
    call('HDEL', 'temporary', job.temporary_out)
  end
  Stores.erase({
    account = job.account, conversion = job.conversion, job = job.id, source = job.stored and job.source or nil,
    folder = job.temporary_out, target = job.temporary_out and job.target, place = job.place, queue = queue,
  }, busy)
  Removal.erase_webhooks(job)
  Removal.drop('job:' .. job.id, job)
  if not Conversions.known(job) then return end
  local conversion = Conversions.of(job) or Conversions.open(job)
  if conversion.output == job.output then conversion.output = nil end
  Removal.erase_conversion(conversion, busy)
end
