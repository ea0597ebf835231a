-- ledger/scripts.py joins the prelude, a script and its modules. Each file is checked with the names that it then sees.
local lfs = require('lfs')
local LUA = 'docferry/ledger/lua/'

local function read(path)
  return assert(io.open(LUA .. path)):read('*a')
end

std = 'lua51'
max_line_length = 125
include_files = {LUA}
read_globals = {'redis', 'cjson', 'ARGV', 'Constants', args = {read_only = false, other_fields = true}}

for names in read('prelude.lua'):gmatch('\nlocal ([%w_, ]+)') do
  for name in names:gsub('^function', ''):gmatch('[%w_]+') do table.insert(read_globals, name) end
end
-- Its locals are for the files that follow it.
files[LUA .. 'prelude.lua'] = {ignore = {'211'}}

-- A module has only the functions that its file defines, so a mistyped call is found.
for file in lfs.dir(LUA .. 'lib') do
  local module = ('_' .. file):gsub('_(%l)', string.upper):match('^(%w+)%.lua$')
  if module then
    local fields = {}
    for field in read('lib/' .. file):gsub('\nfunction ', '\n'):gmatch('\n' .. module .. '%.([%w_]+)') do
      table.insert(fields, field)
    end
    read_globals[module] = {fields = fields}
    files[LUA .. 'lib/' .. file] = {globals = {[module] = {fields = fields}}}
  end
end
