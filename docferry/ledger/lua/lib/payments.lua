-- A record of each launch that the service accepted. These are the only truth of spending, and outlive the jobs.
-- Uses: Conversions, Indexes, Jobs, Limits, Records

-- Each generation is billed once, to the first job that learns of its launch.
function Payments.bill(job, conversion)
  if conversion.billed then return end
  local id, payer = call('INCR', 'sequence'), job.whole and Jobs.listed(job.whole) or job
  local payment = Records.put('payment:' .. id, {
    id = id, conversion = conversion.id, generation = conversion.generation, account = job.account, pages = job.pages,
    at = Conversions.is_launched(conversion) and conversion.paid_at or now, remote_id = conversion.remote_id,
    job = not job.erased and payer.id or nil, budget = payer.budget, tenant_id = job.tenant_id,
    failed = conversion.state == 'failed' or nil,
  })
  Indexes.add_payment(payment)
  Limits.count(payment, 1)
  conversion.billed, conversion.payment = true, id
  job.pays, payer.pays, payer.charged = true, true, (payer.charged or 0) + job.pages
  if not Jobs.may_pay(job) then Limits.release(job) end
end

function Payments.amend(id, changes)
  local payment = id and Records.get('payment:' .. id)
  if not payment then return end
  Limits.count(payment, -1)
  for field, value in pairs(changes) do payment[field] = value end
  Limits.count(payment, 1)
end

-- Makes up to `count` of a tenant's payments nobody's. Returns whether there were any.
function Payments.disown(tenant_id, count)
  local flat = call('ZPOPMIN', Indexes.by_tenant(tenant_id, 'payments'), count)
  for index = 1, #flat, 2 do
    local payment = Records.get('payment:' .. flat[index])
    payment.tenant_id, payment.job = nil, nil
  end
  return flat[1] ~= nil
end
