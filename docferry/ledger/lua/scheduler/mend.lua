-- Takes the rebuilding of the indexes one part further. After a power cut Redis may apply half of a script, even at a
-- later restart, so this follows every restart that isn't known to be clean. Any number of callers may take part or
-- stop half-way: the cursor is in Redis, and every other script refuses to run until the last part is done.
--
-- In:  mending, which lets this script past that check; broken, if a script has failed as it would on a wrong index.
-- Out: whether there is more to do.
-- Uses: Mending, Records

-- A script that fails for another reason must not keep the ledger busy with this.
local PAUSE, KEYS_PER_SCAN, WORK_PER_SCRIPT = 60000, 300, 300

local state = Records.get('mending')
if call('GET', 'mended') == run_id then
  if not args.broken or lasts(state and state.pause) then return false end
  call('DEL', 'mended')
end
-- A cursor means nothing to another run of Redis.
if not state or state.pause or state.run_id ~= run_id then
  state = Records.put('mending', {run_id = run_id, pass = 1, names = {}, began = now})
end

if not state.names[1] then
  local found = redis.call('SCAN', state.cursor or '0', 'MATCH', prefix .. '*', 'COUNT', KEYS_PER_SCAN)
  state.cursor = found[1]
  for _, key in ipairs(found[2]) do table.insert(state.names, key:sub(#prefix + 1)) end
end
local work = 0
while state.names[1] and work + Records.reads() < WORK_PER_SCRIPT do
  work = work + Mending.visit(state.pass, table.remove(state.names))
end

if state.names[1] or state.cursor ~= '0' then return true end
state.pass = state.pass + 1
if state.pass <= Mending.PASSES then return true end
state.pause = {ends = now + math.max(PAUSE, 10 * (now - state.began))}
call('SET', 'mended', run_id)
return false
