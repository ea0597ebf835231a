-- A small record of each launch that the service accepted. It outlives the jobs, so spending can be added up later.
-- Uses: Indexes, Records

-- Each generation is billed once, to the first job that learns of its launch.
function Payments.bill(job, conversion)
  if conversion.billed then return end
  conversion.billed, job.pays = true, true
  Payments.record(job, conversion, conversion.paid_generation == conversion.generation and conversion.paid_at or now)
end

function Payments.record(job, conversion, at)
  conversion.payment = call('INCR', 'sequence')
  local payment = Records.put('payment:' .. conversion.payment, {
    conversion = conversion.id, generation = conversion.generation, account = job.account, pages = job.pages, at = at,
    remote_id = conversion.remote_id, budget = job.budget, tenant_id = job.tenant_id,
    failed = conversion.state == 'failed' or nil,
  })
  Indexes.add_payment(payment, conversion.payment)
  job.charged, job.charged_at = (job.charged or 0) + job.pages, at
end

function Payments.amend(number, changes)
  local payment = number and Records.get('payment:' .. number)
  for field, value in pairs(payment and changes or {}) do payment[field] = value end
end

-- Makes up to `count` of a tenant's payments nobody's. Returns whether there were any.
function Payments.disown(tenant_id, count)
  local flat = call('ZPOPMIN', Indexes.by_tenant(tenant_id, 'payments'), count)
  for index = 1, #flat, 2 do Records.get('payment:' .. flat[index]).tenant_id = nil end
  return flat[1] ~= nil
end
