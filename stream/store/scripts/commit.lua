-- Atomically commits one batch of one partition.
-- KEYS: the partition's offset, outbox, commit marker, record fingerprint and pending redactions.
-- ARGV: the start and stop offsets, the commit id, the time, and the payload as MessagePack.
-- Returns false if the stored state is not the expected one, and otherwise the refreshed model
-- version of each write's incident.
--shared
local start_offset, stop_offset, commit_id, now = tonumber(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
local fingerprint, outgoing, writes, incidents_to_redact = unpack(cmsgpack.unpack(ARGV[5]))

if call('EXISTS', KEYS[3]) == 1 then return false end
if tonumber(call('GET', KEYS[1]) or 0) ~= start_offset then return false end
local batch_counts = {}
for _, write in ipairs(writes) do
  local batch_count = batch_counts[write.key]
    or tonumber(call('HGET', write.key .. 'state', 'batches') or 0)
  if batch_count ~= write.batches then return false end
  batch_counts[write.key] = write.entry.stop
end

-- Redis rejects a script for lack of memory only at its first write, so this write decides for all.
call('SET', KEYS[3], 1)
call('MSET', KEYS[1], stop_offset, KEYS[4], fingerprint)
if outgoing ~= '' then call('HSET', KEYS[2], commit_id, outgoing) end
for _, incident in ipairs(incidents_to_redact) do call('HSET', KEYS[5], incident, commit_id) end

local refreshed_versions = {}
for index, write in ipairs(writes) do
  local key_prefix = write.key
  local stored_model, refreshed_version =
    unpack(call('HMGET', key_prefix .. 'state', 'model', 'refreshed'))
  if write.batches == 0 then
    call('HSET', key_prefix .. 'state', 'generation', commit_id, 'first_sequence', write.sequence,
      'format', write.format)
  end
  if write.has_trust then call('HSET', key_prefix .. 'state', 'has_trust', 1) end
  if stored_model ~= write.model then
    call('RPUSH', key_prefix .. 'takeovers',
      cjson.encode({model = write.model, offset = start_offset}))
  end
  call('HSET', key_prefix .. 'state', 'totals', write.totals, 'model', write.model,
    'batches', write.entry.stop, 'updated', now)
  write_log_tail(key_prefix .. 'log', key_prefix .. 'derived', write.entry,
    write.entry.start < write.batches)
  write_users(key_prefix, write)
  call_in_chunks('HSET', key_prefix .. 'texts', write.texts)
  call_in_chunks('HDEL', key_prefix .. 'texts', write.erased)
  local ego_prefix, first_user_ids, second_user_ids, reply_counts =
    key_prefix .. 'ego:', unpack(write.links)
  for i = 1, #first_user_ids do
    call('HINCRBY', ego_prefix .. first_user_ids[i], second_user_ids[i], reply_counts[i])
    call('HINCRBY', ego_prefix .. second_user_ids[i], first_user_ids[i], reply_counts[i])
  end
  refreshed_versions[index] = refreshed_version
end
call('DEL', KEYS[3])
return refreshed_versions
