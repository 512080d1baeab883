-- The record of a lock's holders, in Redisson's format. record/record.lua documents the interface.
--
--   exclusive   <key> = { mode: write, <id>:write: 1 }, with the lease as its TTL
--   shared      <key> = { mode: read, <id>: 1, ... }, and a lease key for each reader
--
-- This is the format of an RReadWriteLock. An RLock is a hash without a mode, which an
-- RReadWriteLock treats as free, but an RLock waits for any key. So this format excludes both.
--
-- Nothing orders the readers by expiry, so the last expiry is known only by reading every lease
-- key. A hash with more than MAX_READ_COUNT fields is therefore only sampled, and a release does
-- not shorten its TTL.
return function(owner_id, get_time_us)
    local call, try_call, format = redis.call, redis.pcall, string.format
    local extend_ttl = require("extend_ttl")
    local LOCK_CHANNEL, READ_WRITE_CHANNEL = "redisson_lock__channel:", "redisson_rwlock:"
    local WAKE_ONE, WAKE_ALL = "0", "1"
    local EXPIRED = -2 -- the PTTL of a missing key
    local MAX_READ_COUNT, SAMPLE_SIZE = 128, 16
    local record = {}

    -- By key, for this batch: whether it has removed a sample of expired readers, and the reader
    -- that expires last, if that is known.
    local is_purged, last_reader_ids = {}, {}

    -- The result of get_holders() for each read lock, until the batch removes a reader.
    local holders_cache = {}

    local function add_hash_tag(key)
        return key:find("{", 1, true) and key or "{" .. key .. "}"
    end

    -- A reader has one lease key for each reentrant acquire. When a reader releases and no lease
    -- key remains, the lock is deleted.
    local function get_lease_key(key, reader_id, depth)
        return add_hash_tag(key) .. ":" .. reader_id .. ":rwlock_timeout:" .. depth
    end

    local function is_reader(id)
        return owner_id.get_mode(id) == "NXL_MODE_SHARED"
    end

    local function get_field(id)
        return is_reader(id) and id or id .. ":write"
    end

    local function get_holder_ttl_ms(key, stored_id)
        return call("PTTL", is_reader(stored_id) and get_lease_key(key, stored_id, 1) or key)
    end

    -- A Redisson waiter sleeps until it receives a message, or for the TTL that it last read. Its
    -- kind of subscription depends on its settings. WAKE_ALL reaches only threads that are already
    -- asleep, while WAKE_ONE is also kept for a thread that is about to sleep.
    local function notify_foreign_waiters(key)
        local tagged_key = add_hash_tag(key)
        for _, publish_command in ipairs({ "PUBLISH", "SPUBLISH" }) do
            try_call(publish_command, LOCK_CHANNEL .. tagged_key, WAKE_ONE)
            if try_call(publish_command, READ_WRITE_CHANNEL .. tagged_key, WAKE_ALL) ~= 0 then
                try_call(publish_command, READ_WRITE_CHANNEL .. tagged_key, WAKE_ONE)
            end
        end
    end

    -- Whether a Redisson client is waiting; nil if the server rejects PUBSUB. nxlock itself never
    -- subscribes to these channels. Only this format has this function.
    function record.has_foreign_waiters(key)
        local tagged_key, has_waiters = add_hash_tag(key), nil
        for _, subcommand in ipairs({ "NUMSUB", "SHARDNUMSUB" }) do
            local counts = try_call("PUBSUB", subcommand, LOCK_CHANNEL .. tagged_key,
                READ_WRITE_CHANNEL .. tagged_key)
            if not counts.err then
                has_waiters = has_waiters or counts[2] + counts[4] > 0
            end
        end
        return has_waiters
    end

    -- 0 if the key is not a hash, or the ACL forbids HLEN.
    local function count_fields(key)
        return tonumber(try_call("HLEN", key)) or 0
    end

    -- Returns the hash's mode and its holders as {id, depth, is_foreign}, including expired ones.
    -- `depth` is the reentrancy count. With `cursor` it reads one page, and also returns the next
    -- cursor.
    local function read_hash(key, cursor, page_size)
        local holders, fields, next_cursor = {}, not cursor and try_call("HGETALL", key), nil
        if cursor then
            fields, next_cursor =
                require("scan_page")("HSCAN", key, cursor, page_size, "HGETALL", key)
        end
        local mode = (cursor or fields[1]) and call("HGET", key, "mode")
        for i = 1, #fields, 2 do
            if fields[i] ~= "mode" then
                local id = mode == "write" and fields[i]:match("^(.*):write$") or fields[i]
                holders[#holders + 1] = { id = id, depth = tonumber(fields[i + 1]) or 0,
                    is_foreign = not owner_id.get_mode(id) }
            end
        end
        return mode, holders, next_cursor
    end

    local function get_reader_ttl_ms(key, reader)
        local ttl_ms = EXPIRED
        for depth = 1, reader.depth do
            ttl_ms = math.max(ttl_ms, call("PTTL", get_lease_key(key, reader.id, depth)))
        end
        return ttl_ms
    end

    function record.scan_holders(key, cursor, page_size)
        local field_count = count_fields(key)
        if cursor ~= "0" and try_call("HGET", key, "mode") ~= "read" then
            return {}
        elseif field_count > 1 and call("HEXISTS", key, "mode") == 0 then
            -- A lock without a mode has one field. A larger hash is application data, of any size.
            return { { id = "", ttl_ms = call("PTTL", key), is_foreign = true } }
        end
        local is_paged = cursor ~= "0" or field_count - 1 > page_size
        local mode, holders, next_cursor = read_hash(key, is_paged and cursor, page_size)
        local live, ttl_ms = {}, call("PTTL", key)
        for _, holder in ipairs((holders[1] or is_paged) and holders or
            { { id = "", is_foreign = true } }) do
            holder.ttl_ms =
                mode == "read" and holders[1] and get_reader_ttl_ms(key, holder) or ttl_ms
            if holder.ttl_ms ~= EXPIRED then
                live[#live + 1] = holder
            end
        end
        live.omitted_count = is_paged and field_count - 1 - #holders or nil
        return live, next_cursor
    end

    function record.list_holders(key, max_count)
        return (record.scan_holders(key, "0", max_count or math.huge))
    end

    record.get_holder_ttl_ms = get_holder_ttl_ms

    function record.get_holders(key)
        if holders_cache[key] then
            return holders_cache[key]
        elseif call("EXISTS", key) == 0 then
            return nil
        end
        local field_count = count_fields(key)
        local is_sampled = field_count > MAX_READ_COUNT
        local mode, holders = read_hash(key, is_sampled and "0", SAMPLE_SIZE)
        local summary = { mode = mode == "read" and "NXL_MODE_SHARED" or nil,
            count = is_sampled and field_count - 1 or #holders, is_foreign = not holders[1],
            is_sampled = is_sampled }
        for _, holder in ipairs(holders) do
            if holder.is_foreign then
                summary.is_foreign = true
            else
                summary.id, summary.mode = holder.id, owner_id.get_mode(holder.id)
            end
        end
        holders_cache[key] = mode == "read" and summary
        return summary
    end

    -- Removes the expired nxlock readers among `readers`. Returns how many, the TTL that the
    -- others need, and the id of the one that expires last.
    local function remove_expired_readers(key, readers)
        local removed_count, max_ttl_ms, last_id = 0, 0, nil
        for _, reader in ipairs(readers) do
            local ttl_ms = get_reader_ttl_ms(key, reader)
            if ttl_ms == EXPIRED and not reader.is_foreign then
                removed_count = removed_count + call("HDEL", key, reader.id)
            elseif ttl_ms >= 0 and ttl_ms + 1 >= max_ttl_ms then
                max_ttl_ms, last_id = ttl_ms + 1, reader.id
            end
        end
        return removed_count, max_ttl_ms, last_id
    end

    -- Makes the lock expire with its last reader, and removes expired nxlock readers. It does
    -- nothing while the slot migrates, since a reader's lease key may be on the other node.
    --
    -- Of a large hash it first checks `sample_size` readers at an arbitrary cursor, once per batch,
    -- and stops there unless the hash has become small. Returns true if they had all expired.
    local function expire_with_last_reader(key, is_migrating, sample_size)
        local field_count, is_sample_expired = count_fields(key), false
        holders_cache[key] = nil
        if field_count > MAX_READ_COUNT then
            if is_migrating or is_purged[key] then
                return false
            end
            is_purged[key] = true
            local cursor = format("%d", (get_time_us() + field_count) % 2 ^ 30)
            local _, sample = read_hash(key, cursor, sample_size or SAMPLE_SIZE)
            local removed_count, max_ttl_ms = remove_expired_readers(key, sample)
            is_sample_expired = removed_count > 0 and max_ttl_ms == 0
            if field_count - removed_count > MAX_READ_COUNT then
                return is_sample_expired
            end
        end
        local _, readers = read_hash(key)
        if not (is_migrating and readers[1]) then
            local _, max_ttl_ms, last_id = remove_expired_readers(key, readers)
            last_reader_ids[key] = last_id
            call("PEXPIRE", key, format("%.0f", max_ttl_ms))
        end
        return is_sample_expired
    end

    -- The TTL of a large hash may be that of a reader that has released, so a waiter that it blocks
    -- removes expired readers, and retries at once while it finds no other.
    function record.get_ttl_ms(key, holders)
        if holders.is_sampled and holders.mode == "NXL_MODE_SHARED" and
            expire_with_last_reader(key, false, MAX_READ_COUNT) then
            return 0
        end
        local ttl_ms = call("PTTL", key)
        return ttl_ms == EXPIRED and 0 or ttl_ms
    end

    local function is_holder(key, stored_id)
        return try_call("HEXISTS", key, get_field(stored_id)) == 1 and
            get_holder_ttl_ms(key, stored_id) ~= EXPIRED
    end

    function record.find_holder(key, id)
        return is_holder(key, id) and id or is_holder(key, "!" .. id) and "!" .. id or nil
    end

    function record.find_holder_by_nonce(key, id)
        local stored_id = record.find_holder(key, id)
        if stored_id then
            return stored_id
        end
        local _, holders = read_hash(key, count_fields(key) > MAX_READ_COUNT and "0", SAMPLE_SIZE)
        local nonce = owner_id.get_nonce(id)
        for _, holder in ipairs(holders) do
            if owner_id.get_nonce(holder.id) == nonce and is_holder(key, holder.id) then
                return holder.id
            end
        end
    end

    function record.add_holder(key, id, ttl_ms)
        local holders = holders_cache[key]
        holders_cache[key], last_reader_ids[key] = nil, nil
        if is_reader(id) then
            -- The lease key is written first, so that nothing is written if an ACL forbids it.
            call("SET", get_lease_key(key, id, 1), "1", "PX", format("%.0f", ttl_ms))
            local added_count = call("HSET", key, "mode", "read", id, "1")
            holders_cache[key] = holders and { id = id, mode = holders.mode,
                count = holders.count + added_count, is_foreign = holders.is_foreign,
                is_sampled = holders.is_sampled }
            extend_ttl(key, ttl_ms)
            return
        end
        local _, replaced = read_hash(key)
        call("HSET", key, "mode", "write", get_field(id), "1")
        call("PEXPIRE", key, format("%.0f", ttl_ms))
        if replaced[1] and replaced[1].id ~= id then
            call("HDEL", key, get_field(replaced[1].id))
        end
    end

    function record.extend_holder(key, stored_id, ttl_ms)
        last_reader_ids[key] = nil
        if is_reader(stored_id) then
            extend_ttl(get_lease_key(key, stored_id, 1), ttl_ms)
        end
        extend_ttl(key, ttl_ms)
    end

    function record.set_holder_ttl(key, stored_id, ttl_ms, is_migrating)
        if is_reader(stored_id) then
            call("PEXPIRE", get_lease_key(key, stored_id, 1), format("%.0f", ttl_ms))
            expire_with_last_reader(key, is_migrating)
        else
            call("PEXPIRE", key, format("%.0f", ttl_ms))
        end
        notify_foreign_waiters(key)
    end

    local function delete_lease_keys(key, reader_id, max_depth)
        for depth = 1, max_depth do
            call("DEL", get_lease_key(key, reader_id, depth))
        end
    end

    -- Notifies even if other readers remain, as the lock may expire earlier than waiters expect.
    -- `stored_id` may also be a foreign reader's.
    function record.remove_holder(key, stored_id, is_migrating)
        local is_foreign = not owner_id.get_mode(stored_id)
        holders_cache[key] = nil
        if is_foreign or is_reader(stored_id) then
            delete_lease_keys(key, stored_id,
                is_foreign and tonumber(call("HGET", key, stored_id) or nil) or 1)
            call("HDEL", key, stored_id)
            if (last_reader_ids[key] or stored_id) == stored_id then
                expire_with_last_reader(key, is_migrating)
            end
        else
            call("DEL", key)
        end
        notify_foreign_waiters(key)
    end

    function record.remove_all_holders(key)
        holders_cache[key] = nil
        local _, holders = read_hash(key)
        for _, holder in ipairs(holders) do
            delete_lease_keys(key, holder.id, holder.depth)
        end
        call("DEL", key)
        notify_foreign_waiters(key)
    end

    -- Adds before it removes, since a script cannot create a key while its slot migrates.
    function record.replace_holder(key, stored_id, id, ttl_ms)
        ttl_ms = math.max(ttl_ms, get_holder_ttl_ms(key, stored_id))
        if is_reader(stored_id) ~= is_reader(id) then
            record.remove_holder(key, stored_id)
        else
            -- A server at maxmemory accepts this as a script's first write, and then the others.
            call("PEXPIRE", is_reader(id) and get_lease_key(key, stored_id, 1) or key,
                format("%.0f", ttl_ms))
        end
        record.add_holder(key, id, ttl_ms)
        if is_reader(stored_id) and is_reader(id) and stored_id ~= id then
            -- The lock's TTL stays as it is, so no other reader is read.
            holders_cache[key] = nil
            delete_lease_keys(key, stored_id, 1)
            call("HDEL", key, stored_id)
        end
    end

    return record
end
