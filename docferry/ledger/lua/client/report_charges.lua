-- A command takes the charges of its jobs that no command has reported yet, so that each is reported once.
--
-- In:  jobs (ids); reporter, a random name for this call.
-- Out: the pages that the caller is to report.
-- Uses: Constants, Jobs

local pages = 0
for _, id in ipairs(args.jobs) do
  local job = Jobs.get(id)
  if job and job.pays and (job.reporter == Constants.ANYONE or job.reporter == args.reporter) then
    job.reporter, pages = args.reporter, pages + job.pages
  end
end
return pages
