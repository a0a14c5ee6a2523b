#!lua flags=allow-oom
-- Replaces one entry of a log, if the log still has it.
-- KEYS: the incident's `log` and `derived` sorted sets.
-- ARGV: the old entry's events, and the new entry, both as MessagePack.
if not redis.call('ZSCORE', KEYS[1], ARGV[1]) then return false end
local entry = cmsgpack.unpack(ARGV[2])
for index, member in ipairs({entry.events, entry.derived}) do
  redis.call('ZREMRANGEBYSCORE', KEYS[index], entry.stop, entry.stop)
  redis.call('ZADD', KEYS[index], entry.stop, member)
end
return true
