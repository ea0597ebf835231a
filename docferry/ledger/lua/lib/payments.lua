-- A small record of each launch that the service accepted. It outlives the jobs, so spending can be added up later.
-- Uses: Records

-- Each generation is billed once, to the first job that learns of its launch.
function Payments.bill(job, conversion)
  if conversion.billed then return end
  conversion.billed, job.pays = true, true
  Payments.record(job, conversion, conversion.paid_generation == conversion.generation and conversion.paid_at or now)
end

function Payments.record(job, conversion, at)
  conversion.payment = call('INCR', 'sequence')
  call('ZADD', 'payments', at, conversion.payment)
  Records.put('payment:' .. conversion.payment, {
    conversion = conversion.id, generation = conversion.generation, account = job.account, pages = job.pages, at = at,
    remote_id = conversion.remote_id, budget = job.budget, failed = conversion.state == 'failed' or nil,
  })
end

function Payments.amend(number, changes)
  local payment = number and Records.get('payment:' .. number)
  for field, value in pairs(payment and changes or {}) do payment[field] = value end
end
