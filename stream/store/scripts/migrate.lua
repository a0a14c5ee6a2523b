-- Runs one step of an incident's migration to a newer format.
-- KEYS: the incident's state and log.
-- ARGV: its key prefix, its generation, the step as MessagePack, and its partition's policy key.
-- Returns false if it was deleted, migrated or written to in the meantime.
--shared
local key_prefix, generation, step = ARGV[1], ARGV[2], cmsgpack.unpack(ARGV[3])
local draft_key = key_prefix .. 'draft'
-- Returns whether `batch` is 0, or the draft log has an entry that ends at it.
local function is_draft_boundary(batch)
  return batch == 0 or call('ZCOUNT', draft_key, batch, batch) == 1
end

-- From format 1 to 2: the entries of a draft log, and then its swap with the old log.
if step.entry or step.erased then
  if call('HGET', KEYS[1], 'life') ~= generation then return false end
  if step.entry then
    if not is_draft_boundary(step.entry.start) then return false end
    -- This write comes first so that a full Redis rejects the step. It would accept a removal.
    call('HSET', KEYS[1], 'life', generation)
    write_log_tail(draft_key, key_prefix .. 'derived', step.entry, true)
    return true
  end
  if call('LLEN', KEYS[2]) ~= step.batches or not is_draft_boundary(step.batches) then
    return false
  end
  call('HSET', KEYS[1], 'generation', generation, 'batches', step.batches)
  call_in_chunks('HDEL', key_prefix .. 'texts', step.erased)
  call('RENAME', draft_key, KEYS[2])
  call('HDEL', KEYS[1], 'life')
  return true
end

-- From format 2 to 3: the users in chunks, and then the totals with the format.
local stored_generation, batch_count =
  unpack(call('HMGET', KEYS[1], 'generation', 'batches'))
if stored_generation ~= generation or tonumber(batch_count) ~= step.batches then return false end
if step.users then
  write_users(key_prefix, step)
else
  call('HSET', KEYS[1], 'totals', step.totals, 'format', step.format)
  call('DEL', ARGV[4])  -- its alerts have yet to be checked against the policy
end
return true
