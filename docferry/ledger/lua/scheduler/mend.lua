-- Takes the rebuilding of the indexes one part further, after a script has been applied in part. Any number of callers
-- may take part or stop half-way: the cursor is in Redis, and every other script refuses to run until the end.
--
-- In:  mending, which lets this script past that check.
-- Out: whether there is more to do.
-- Uses: Mending, Records

local PAUSE, KEYS_PER_SCAN, WORK_PER_SCRIPT = 60000, 300, 300

local state = Records.get('mending')
if not Records.are_damaged() or (state and state.run_id == run_id and lasts(state.pause)) then return false end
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
Records.set_damaged(false)
return false
