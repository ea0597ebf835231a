-- Moves an application's `convert` task on: it is submitted, one message claims its end, and it has ended.
--
-- In:  id; action (look, submitted, claim or ended); claimant, a random name, for a claim.
-- Out: for a look, whether the task is known. For a claim: claimed, taken (by another, for now) or ended.
-- Uses: Records

local CLAIM = 120000

local name = 'canvas:' .. args.id
local task = Records.get(name)
if args.action == 'look' then return task ~= nil end

task = task or Records.put(name, {})
Records.retire(name)
if args.action == 'ended' then task.ended, task.claim = now, nil end
if args.action ~= 'claim' then return end

if task.ended then return 'ended' end
if lasts(task.claim) and task.claim.by ~= args.claimant then return 'taken' end
task.claim = {by = args.claimant, ends = now + CLAIM}
return 'claimed'
