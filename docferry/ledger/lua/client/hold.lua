-- Pauses or resumes an account or a batch, or cancels what a batch has yet to record. Paid results are still collected.
--
-- In:  action; account, or batch: its id.
-- Out: nothing.
-- Uses: Accounts, Batches, Blockers, Flow, Jobs, Queue, Records, Slots, Waiting

local batch = args.batch and Batches.get(args.batch)
if args.batch and (not batch or batch.ended) then return end
local account = batch and Accounts.get(batch.account) or Accounts.open(args.account)
local code, scope = batch and 'jobs_paused' or 'paused', batch and 'batch:' .. batch.id

local actions = {}

function actions.cancel()
  batch.cancelled = not batch.sealed or nil
end

function actions.pause()
  if batch and not Batches.is_paused(batch) then Jobs.note(batch, 'paused') end
  Blockers.set(account.id, code, scope)
  -- The places of its jobs that were uploaded ahead go to others.
  for _, id in ipairs(batch and call('ZRANGE', under(account.id, 'window'), 0, -1) or {}) do
    if Waiting.pause_of(Jobs.listed(id)) then Flow.advance(Jobs.listed(id)) end
  end
end

-- Whoever resumes may well have mended the documents or the credit first.
function actions.resume()
  local pause = Blockers.get(account.id, code, scope)
  if batch and pause then Jobs.note(batch, 'resumed') end
  Blockers.lift(account.id, code, scope)
  for _, lane in ipairs(pause and pause.lanes or {}) do Queue.unpark(account, lane) end
  if batch then return Blockers.lift(account.id, 'tasks_failing', scope) end
  for _, name in ipairs(call('ZRANGE', under(account.id, 'blockers'), 0, -1)) do
    local blocker = Records.listed(name)
    if blocker.code == 'tasks_failing' then Blockers.lift(account.id, blocker.code, blocker.scope) end
    if blocker.code == 'no_credit' then Blockers.set(account.id, blocker.code, nil, now) end
  end
end

actions[args.action]()
Slots.fill(account)
