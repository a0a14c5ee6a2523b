-- Common code, which replaces the "shared" comment in the other scripts.
local call = redis.call
local CHUNK_SIZE = 4000

-- Calls `command` on `key` with all `values`, in chunks. CHUNK_SIZE is even, so no pair is split.
local function call_in_chunks(command, key, values)
  for start = 1, #values, CHUNK_SIZE do
    call(command, key, unpack(values, start, math.min(start + CHUNK_SIZE - 1, #values)))
  end
end

-- Writes `entry` as the last entry of a log. With `should_truncate`, the entries that end after its
-- start are removed first.
local function write_log_tail(log_key, derived_key, entry, should_truncate)
  if should_truncate then
    call('ZREMRANGEBYSCORE', log_key, '(' .. entry.start, '+inf')
    call('ZREMRANGEBYSCORE', derived_key, '(' .. entry.start, '+inf')
  end
  call('ZADD', log_key, entry.stop, entry.events)
  call('ZADD', derived_key, entry.stop, entry.derived)
end

-- Writes the user states and ranks in `payload` to the incident whose keys have `key_prefix`.
local function write_users(key_prefix, payload)
  call_in_chunks('HSET', key_prefix .. 'users', payload.users)
  for _, ranking in ipairs(payload.rankings) do
    local suffix, added_pairs, removed_ids = unpack(ranking)
    call_in_chunks('ZADD', key_prefix .. suffix, added_pairs)
    call_in_chunks('ZREM', key_prefix .. suffix, removed_ids)
  end
end
