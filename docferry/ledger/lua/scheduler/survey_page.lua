-- Keeps one more page of the service's lists, so that any worker can go on from there. scheduler/reconcile takes the
-- findings in only after the last page, because a later one can outrank them.
--
-- In:  account id, worker id, key, watch; then either lost, if the service no longer takes the cursor, or the page's
--      number, listed: its count of tasks, found = {conversion id -> JSON}, and the next cursor unless it is the last.
-- Out: whether to go on: false if the epoch has ended, or the watch has passed to another worker.
-- Uses: Accounts, Blockers, Epoch, Progress, Watch

local account = Accounts.get(args.account)
if not account or not Watch.is_callers(account) or args.watch.epoch ~= Epoch.current().id then return false end

local survey = Watch.survey(account)
if not survey or survey.key ~= args.key or args.lost then
  call('UNLINK', under(account.id, 'surveyed'))
  local furthest = args.lost and survey and survey.furthest or 0
  survey = {epoch = args.watch.epoch, key = args.key, since = now, pages = 0, listed = 0, furthest = furthest}
  account.survey = survey
end
if args.number ~= survey.pages + 1 then return args.number == survey.pages end

for id, finding in pairs(args.found) do call('HSET', under(account.id, 'surveyed'), id, finding) end
survey.pages, survey.listed, survey.cursor = args.number, survey.listed + args.listed, args.cursor
-- Reading the same pages again and again is no progress.
if survey.pages > survey.furthest then
  survey.furthest = survey.pages
  Blockers.lift(account.id, 'service_unreachable')
  Progress.made(account)
end
return true
