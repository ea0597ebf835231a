#!lua flags=no-writes
-- What erasing has left to delete from the stores.
--
-- In:  start: how many entries to pass over.
-- Out: a list of ErasedFiles; see model/erasure.py.
-- Uses: Indexes

local PER_SCRIPT = 200

local found, flat = {}, call('ZRANGE', 'erasures', args.start, args.start + PER_SCRIPT - 1, 'WITHSCORES')
for index = 1, #flat, 2 do
  local files = cjson.decode(flat[index])
  files.entry, files.settles_in = flat[index], math.max(flat[index + 1] - now, 0)
  -- Another job may share the folder, or may have asked for the same result since.
  files.folder_in_use = files.folder and call('HEXISTS', 'temporary', files.folder) == 1
  files.result_in_use = files.place and (call('HEXISTS', 'places', files.place) == 1
    or Indexes.any_job_of(files.account, files.conversion, function(job) return job.place == files.place end))
  table.insert(found, files)
end
return found
