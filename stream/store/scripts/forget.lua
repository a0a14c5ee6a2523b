#!lua flags=allow-oom
-- Deletes an incident and queues its cleared alerts. Returns false if it has a newer alert.
-- KEYS: the partition's alert sequence, outbox and commit marker.
-- ARGV: the incident's key prefix, its expected last sequence number, the number of cleared alerts,
-- and the id and content of their outbox entry.
local key_prefix, last_sequence, last_claim_sequence = ARGV[1], 0, 0
local totals, first_sequence =
  unpack(redis.call('HMGET', key_prefix .. 'state', 'totals', 'first_sequence'))
if totals then
  totals = cjson.decode(totals)
  last_sequence = first_sequence + totals.raised + totals.cleared + (totals.confirmed or 0)
  last_claim_sequence = first_sequence + (totals.claim_updates or 0)
end
if last_sequence ~= tonumber(ARGV[2]) then return false end

-- A second replay must number its records after those of the first, or consumers would ignore them.
redis.call('SET', KEYS[1],
  math.max(last_sequence + ARGV[3], last_claim_sequence, tonumber(redis.call('GET', KEYS[1]) or 0)))
if ARGV[5] ~= '' then redis.call('HSET', KEYS[2], ARGV[4], ARGV[5]) end

for _, user_id in ipairs(redis.call('HKEYS', key_prefix .. 'users')) do
  redis.call('UNLINK', key_prefix .. 'ego:' .. user_id)
end
local suffixes = 'state log derived draft users texts takeovers models pending'
  .. ' ranking alerted by-reposts by-h-index'
for suffix in suffixes:gmatch('%S+') do
  redis.call('UNLINK', key_prefix .. suffix)
end
return true
