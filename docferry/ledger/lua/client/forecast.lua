-- When some jobs are expected to be launched and to end. Changes nothing.
--
-- In:  jobs, by id.
-- Out: for each, a Forecast; see model/records.py.
-- Uses: Forecast, Jobs

local forecasts = {}
for index, id in ipairs(args.jobs) do forecasts[index] = Jobs.get(id) and Forecast.of(Jobs.get(id)) or {} end
return forecasts
