-- After the service has asked for a pause, all of an account's requests take turns, with a gap between them.
-- Each pause doubles the gap. It shrinks with each request and with time, until there is none.
-- Uses: Accounts, Blockers

local FIRST_GAP, WIDEST_GAP, NO_GAP = 50, 2000, 10
local EASING, HALF_LIFE = 0.98, 60000

local function gap_of(account)
  local pace = account.pace
  return pace and pace.gap * 0.5 ^ (math.max(now - pace.turn, 0) / HALF_LIFE) or 0
end

function Pace.slow_down(account, failure)
  -- Requests that were under way together are refused together, and count once.
  local gap = gap_of(account) * (Accounts.rate_limit(account) and 1 or 2)
  local pause = Blockers.note_refusal(account, nil, failure)
  account.pace = {gap = math.min(math.max(gap, FIRST_GAP), WIDEST_GAP), turn = pause.ends}
end

-- Returns how long the caller's request must wait.
function Pace.take_turn(account)
  local gap = gap_of(account)
  if gap < NO_GAP then
    account.pace = nil
    return 0
  end
  local turn = math.max(account.pace.turn, now)
  account.pace = {gap = gap * EASING, turn = turn + math.floor(gap)}
  return turn - now
end
