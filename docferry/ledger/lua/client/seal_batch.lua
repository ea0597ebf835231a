-- Lets a batch end whose submitter could not record all of it. Unlike a submit, this works when Redis is full.
--
-- In:  id.
-- Out: nothing.
-- Uses: Batches

local batch = Batches.get(args.id)
if batch then Batches.seal(batch) end
