-- Saves one part of a migration, which ledger/migration/ has worked out, unless another caller has saved that part.
-- Every other script, of any format, refuses to run until the last part is saved.
--
-- In:  migrating, which lets this script past the check of the format. To save a part: `read`, this script's reply
--      when the part was begun; commands that are safe to repeat; records, by name; and `following`, the state to go
--      on from. The last part has none, and changes nothing else.
-- Out: the state, with the time and Redis's run id; or false if the ledger is up to date.
-- Uses: Constants, Records

local state, format = Records.get('migration'), tonumber(call('GET', 'format') or Constants.FORMAT)
if format < Constants.FORMAT then
  -- Format 2 had its number from the start of its own migration.
  state = Records.put('migration', {format = state and 1 or format, part = 0})
  Records.put('format', Constants.FORMAT)
elseif state and args.read and args.read.part == state.part and args.read.run_id == run_id then
  for _, command in ipairs(args.commands) do call(unpack(command)) end
  for name, record in pairs(args.records) do Records.put(name, record) end
  state = Records.put('migration', args.following)
  -- Mending follows, and builds the indexes that are new.
  if not state then call('DEL', 'migration', prefix .. 'mended', prefix .. 'mending') end
  Records.set_damaged(true)
end
return state and {format = state.format, part = state.part, position = state.position, now = now, run_id = run_id}
