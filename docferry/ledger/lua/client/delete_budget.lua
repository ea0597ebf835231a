-- Deletes a budget. Jobs that hold pages in it carry on.
--
-- In:  name.
-- Out: nothing.
-- Uses: Budgets

Budgets.delete(args.name)
