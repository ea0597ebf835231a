-- Asked before each request to the service's API.
--
-- In:  account id; failure, if the caller was asked for a pause; has_turn, if it has already waited for its turn.
-- Out: {wait} until the request's turn, or {held}: how much longer the service wants no request at all.
-- Uses: Accounts, Pace

local account = Accounts.get(args.account)
if not account then return {wait = 0} end
if args.failure then Pace.slow_down(account, args.failure) end
if Accounts.rate_limit(account) then return {held = Accounts.rate_limit(account).ends - now} end
return {wait = args.has_turn and 0 or Pace.take_turn(account)}
