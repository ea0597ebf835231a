-- Erases jobs, or the next part of all that a tenant has. Their files are listed in `erasures`, to be deleted next.
--
-- In:  jobs (ids), or tenant_id.
-- Out: how many jobs were erased, and how many of them may be running; the caller's own output folders that they had;
--      and whether there is more to do.
-- Uses: Accounts, Blockers, Erasure, Indexes, Jobs, Outbox, Payments, Records, Removal, Slots, Tenants

local PER_SCRIPT = 100
local reply = {jobs = 0, running = 0, folders = {}}

local function erase_job(job, tenant_id)
  if not job.erased then reply.jobs = reply.jobs + 1 end
  if not job.erased and not job.temporary_out then with(reply.folders, job.out) end
  if Erasure.erase(job, tenant_id) then reply.running = reply.running + 1 end
end

local function erase_record(name, record)
  if name:find('^batch:') then
    Removal.erase_webhooks(record)
    Removal.drop_batch(record)
  elseif name:find('^errand:') then
    Outbox.delete(record.id)
  else
    record.output, record.tenant_id = nil, nil
    Removal.erase_conversion(record)
  end
end

-- Returns whether there is more to do. The tenant's own record goes last.
local function erase_tenant(id)
  Tenants.begin_erasure(id)
  local ids = call('ZRANGE', Indexes.by_tenant(id, 'jobs'), 0, PER_SCRIPT - 1, 'REV')
  for _, job_id in ipairs(ids) do erase_job(Jobs.get(job_id)) end
  if ids[1] then return true end
  local names = call('SPOP', Indexes.by_tenant(id, 'records'), PER_SCRIPT)
  for _, name in ipairs(names) do
    if Records.get(name) then erase_record(name, Records.get(name)) end
  end
  if names[1] or Payments.disown(id, PER_SCRIPT) then return true end
  for _, account_id in ipairs(call('SMEMBERS', 'accounts')) do
    for _, code in ipairs({'tasks_failing', 'service_failing'}) do Blockers.lift(account_id, code, 'tenant:' .. id) end
  end
  Records.delete('tenant:' .. id)
  call('SREM', 'tenants', id)
  return false
end

for _, id in ipairs(args.jobs or {}) do
  if Jobs.get(id) then erase_job(Jobs.get(id), Jobs.get(id).tenant_id) end
end
reply.more = args.tenant_id ~= nil and erase_tenant(args.tenant_id)
for _, id in ipairs(call('SMEMBERS', 'accounts')) do Slots.fill(Accounts.get(id)) end
return reply
