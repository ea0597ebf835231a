-- A command takes the charges of its jobs that no command has reported yet, so that each is reported once.
--
-- In:  jobs (ids); reporter, a random name for this call.
-- Out: the pages that the caller is to report.
-- Uses: Constants, Jobs

local pages = 0
for _, id in ipairs(args.jobs) do
  local job = Jobs.get(id)
  -- A job's parts are paid for one after another, so each is reported by itself.
  for _, paid in ipairs(job and job.reporter and (job.split_parts or {job}) or {}) do
    if paid.pays and set_of({Constants.ANYONE, args.reporter})[paid.reporter or job.reporter] then
      paid.reporter, pages = args.reporter, pages + paid.pages
    end
  end
end
return pages
