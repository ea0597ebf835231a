#!lua flags=no-writes
-- Why some jobs wait, and when they are expected to be launched and to end.
--
-- In:  jobs, by id; forecast, unless only the blockers are wanted.
-- Out: for each, an Outlook; see model/records.py.
-- Uses: Forecast, Jobs

local outlooks = {}
for index, id in ipairs(args.jobs) do outlooks[index] = Forecast.outlook(Jobs.get(id), args.forecast) end
return outlooks
