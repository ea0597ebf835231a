-- An application's customers. A tenant's record is made by its first job, and is known by a digest of its name.
-- Uses: Records

function Tenants.get(id)
  return id and Records.get('tenant:' .. id)
end

function Tenants.open(id, name)
  call('SADD', 'tenants', id)
  return Tenants.get(id) or Records.put('tenant:' .. id, {id = id, name = name})
end

-- Nothing more of the tenant's is launched or announced, even if the erasure is interrupted. No caller can set this limit.
function Tenants.begin_erasure(id)
  if Tenants.get(id) then Tenants.get(id).max_running = 0 end
end

function Tenants.is_being_erased(id)
  return (Tenants.get(id) or {}).max_running == 0
end
