-- Sets an incident's refreshed model. Returns false if it was deleted or refreshed in the meantime.
-- KEYS: the incident's state and models.
-- ARGV: its expected generation and refreshed version, the new version and its entry (empty for a
-- rollback), and optionally an old version and its entry without weights.
local generation, refreshed_version =
  unpack(redis.call('HMGET', KEYS[1], 'generation', 'refreshed'))
if generation ~= ARGV[1] or (refreshed_version or '') ~= ARGV[2] then return false end
-- A model that is already stored was rolled back, and a restarted refresher must not undo that.
if ARGV[4] ~= '' and redis.call('HSETNX', KEYS[2], ARGV[3], ARGV[4]) == 0 then return false end
redis.call('HSET', KEYS[1], 'refreshed', ARGV[3])
if ARGV[5] then redis.call('HSET', KEYS[2], ARGV[5], ARGV[6]) end
return true
