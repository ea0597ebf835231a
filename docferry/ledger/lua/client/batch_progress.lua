#!lua flags=no-writes
-- How a batch stands.
--
-- In:  id.
-- Out: its record with its counts, or false.
-- Uses: Batches

return Batches.get(args.id) and Batches.progress(Batches.get(args.id))
