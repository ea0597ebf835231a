-- Who goes next: weighted fair queueing in pages, first among tenants and then within each.
--
-- A share is one tenant's waiting work of one priority. Two clocks count pages:
--   the account's  says how many a share would have had by now, if all were served equally;
--   the share's    says the same of each of its batches and single jobs.
-- A job's rank is the reading of its share's clock at which it would be done. Its tag is the same on the account's
-- clock, if the share's jobs go in the order of their ranks. The lowest tag takes the next slot. So a short document
-- passes long books, and since the clocks move on, a book's turn still comes.
--
-- The window holds the jobs that are uploaded ahead, by their tags. A share lists its own as `staged`, by rank.
-- Uses: Accounts, Jobs, Records

local PRIORITY_STEP = 1e11
-- A record keeps 14 digits of a number.
local ROUNDING = 0.001

-- A share can be empty for a moment while its last job moves on, and must not forget its clocks over that.
local emptied = {}

local function clocks(account_id)
  local account = Accounts.get(account_id)
  account.clocks = account.clocks or {0, 0, 0}
  return account.clocks
end

function Shares.weight(job)
  return math.max(job.pages, 1)
end

-- Orders shares and the window: by priority, and then by tag.
function Shares.score(priority, tag)
  return priority * PRIORITY_STEP + tag
end

function Shares.get(account_id, name)
  return Records.get(under(account_id, 'share:' .. name))
end

function Shares.of(job)
  local name, clock = Jobs.share_of(job), clocks(job.account)[job.priority + 1]
  local key = under(job.account, 'share:' .. name)
  return Records.get(key) or Records.put(key, emptied[key] or {
    name = name, account = job.account, owner = Jobs.owner(job), priority = job.priority, tenant_id = job.tenant_id,
    served = clock, clock = clock, staged = {},
  })
end

-- Files the share under the tag that its next queued job would get.
local function line_up(share)
  local head, tag, shares = share.head, share.served, under(share.account, 'shares:' .. share.owner)
  if head then
    for _, staged in ipairs(share.staged) do
      if staged.rank <= head.rank then tag = tag + staged.pages end
    end
    return call('ZADD', shares, Shares.score(share.priority, tag + head.pages), share.name)
  end
  call('ZREM', shares, share.name)
  if share.staged[1] then return end
  local key = under(share.account, 'share:' .. share.name)
  emptied[key] = share
  Records.delete(key)
end

-- The shares that a job has left in this script.
local left = {}

-- A job leaves the window and enters it again at each step, which changes no other's tag in the end.
local function tag_staged(share)
  local tag = share.served
  for _, staged in ipairs(share.staged) do
    tag = tag + staged.pages
    if not staged.tag or math.abs(staged.tag - tag) > ROUNDING then
      local score = staged.lifted and Shares.score(staged.lifted, 0) or Shares.score(share.priority, tag)
      call('ZADD', under(share.account, 'window'), score, staged.id)
      call('ZADD', under(share.account, 'ready'), 'XX', score, staged.id)
      staged.tag = tag
    end
  end
  left[share] = nil
end

-- Moves jobs up behind those that have left. Call it before going by the window's order.
function Shares.close_gaps()
  for share in pairs(left) do tag_staged(share) end
end

-- `head` has the rank and pages of the share's next queued job, if it has one.
function Shares.set_head(share, head)
  share.head = head
  line_up(share)
end

function Shares.enter_window(job, lane)
  local share, place = Shares.of(job), 1
  job.rank = job.rank or share.clock + Shares.weight(job)
  while share.staged[place] and share.staged[place].rank <= job.rank do place = place + 1 end
  local staged = {id = job.id, rank = job.rank, pages = Shares.weight(job), lane = lane, lifted = job.lifted}
  table.insert(share.staged, place, staged)
  if job.status == 'ready' then call('ZADD', under(job.account, 'ready'), 0, job.id) end
  tag_staged(share)
  line_up(share)
end

function Shares.leave_window(job)
  if call('ZREM', under(job.account, 'window'), job.id) == 0 then return end
  call('ZREM', under(job.account, 'ready'), job.id)
  local share = Shares.of(job)
  for place = #share.staged, 1, -1 do
    if share.staged[place].id == job.id then table.remove(share.staged, place) end
  end
  left[share] = true
  line_up(share)
end

-- A job that others follow goes first in the best of their priorities.
function Shares.lift(job, priority)
  if priority >= (job.lifted or job.priority) then return end
  job.lifted = priority
  local share = Shares.get(job.account, Jobs.share_of(job))
  if not share then return end
  for _, staged in ipairs(share.staged) do
    if staged.id == job.id then staged.lifted, staged.tag = priority, nil end
  end
  tag_staged(share)
end

-- A clock gains its part of the pages, and stays between the start and the end of what is being served.
local function advanced(clock, start, pages, sharers)
  return math.max(clock, math.min(math.max(clock, start) + pages / math.max(sharers, 1), start + pages))
end

-- The job in the window is given a slot. `flows` is how many of its share's batches and single jobs are queued.
function Shares.charge(job, flows)
  local share, pages, times = Shares.of(job), Shares.weight(job), clocks(job.account)
  local sharers = call('ZCARD', under(job.account, 'shares:' .. share.owner))
  times[job.priority + 1] = advanced(times[job.priority + 1], share.served, pages, sharers + 1)
  share.clock = advanced(share.clock, job.rank - pages, pages, flows + #share.staged)
  share.served = share.served + pages
end

-- Until its next job changes, or it is given its turn again.
function Shares.set_aside(share)
  call('ZREM', under(share.account, 'shares:' .. share.owner), share.name)
end

-- A share that was set aside has no claim to the turns that it sat out.
function Shares.catch_up(share)
  share.served = math.max(share.served, clocks(share.account)[share.priority + 1])
end
