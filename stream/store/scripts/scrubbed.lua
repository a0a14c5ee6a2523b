#!lua flags=allow-oom
-- Counts a completed redaction of an incident, and clears its pending mark unless a newer erasure
-- has changed its token.
-- KEYS: the partition's pending redactions, and the incident's state. ARGV: its name and token.
if redis.call('EXISTS', KEYS[2]) == 1 then redis.call('HINCRBY', KEYS[2], 'scrubs', 1) end
if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end
