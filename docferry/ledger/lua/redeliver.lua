-- Sends a webhook again under its first id, with a fresh count of attempts.
--
-- In:  id.
-- Out: the delivery, or false.

local errand = Errands.get(args.id)
if not errand or errand.kind ~= 'webhook' then return false end
if not errand.leased then
  errand.attempts = 0
  Errands.schedule(errand, now)
end
return errand
