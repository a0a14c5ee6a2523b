#!lua flags=allow-oom
-- Overwrites post texts that still exist, and deletes others.
-- KEYS: an incident's texts. ARGV: the new texts by id, and the ids to delete, as MessagePack.
--shared
local texts, deleted_ids = unpack(cmsgpack.unpack(ARGV[1]))
for post_id, text in pairs(texts) do
  if call('HEXISTS', KEYS[1], post_id) == 1 then call('HSET', KEYS[1], post_id, text) end
end
call_in_chunks('HDEL', KEYS[1], deleted_ids)
