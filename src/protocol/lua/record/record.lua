-- The record of a lock's holders, in the default format. An exclusive hold is a string with a TTL,
-- as for any SETNX client. Readers and permits are members of a sorted set (member_set.lua). Any
-- other value is foreign and is never modified.
--
-- redisson/record.lua implements the same interface for the other format. A `stored_id` is an owner
-- id as the record has it, which includes the prefix of a revoked holder.
return function(owner_id, get_time_us)
    local call = redis.call
    local MAX_ID_OFFSET = "1023" -- limits how much of a foreign string is read
    local member_set

    local function load_member_set()
        member_set = member_set or require("member_set")(owner_id, get_time_us)
        return member_set
    end

    local function is_set_member(id)
        return owner_id.is_multi_holder(owner_id.get_mode(id))
    end

    -- Returns nil if the lock is free, else a summary of its holders:
    --
    --   id          the stored id of one nxlock holder, if any
    --   mode        their mode; may be nil if they are foreign and admit no other holder
    --   count       their total weight
    --   is_foreign  whether any holder is foreign
    --   min_expiry  for a sorted set, the earliest expiry
    --   is_sampled  whether `is_foreign` is based on only some of the holders
    local function get_holders(key)
        local key_type = member_set and member_set.holders_cache[key] and "zset" or
            call("TYPE", key).ok
        if key_type == "none" then
            return nil
        elseif key_type == "string" then
            local id = call("GETRANGE", key, "0", MAX_ID_OFFSET)
            local mode = owner_id.get_mode(id)
            local is_valid = mode and not owner_id.is_multi_holder(mode)
            return is_valid and { id = id, mode = mode, count = 1 } or { is_foreign = true }
        elseif key_type == "zset" then
            return load_member_set().get_holders(key)
        end
        return { is_foreign = true }
    end

    -- Every holder as {id, ttl_ms, is_foreign}, where a ttl_ms of -1 means no expiry. The id of a
    -- foreign holder is the value that identifies it, or "". Read-only.
    --
    -- With `max_count` it may list only that many, those that expire first. The list's
    -- `omitted_count` is then the total weight of the others.
    local function list_holders(key, max_count)
        local key_type = call("TYPE", key).ok
        if key_type == "none" then
            return {}
        elseif key_type == "zset" and require("is_member_set")(key, owner_id) then
            return require("list_members")(key, max_count, owner_id, get_time_us())
        end
        local id = key_type == "string" and call("GETRANGE", key, "0", MAX_ID_OFFSET) or ""
        local is_foreign = not owner_id.get_mode(id) or is_set_member(id)
        return { { id = id, ttl_ms = call("PTTL", key), is_foreign = is_foreign } }
    end

    -- As list_holders(), in pages of about `page_size`. The first cursor is "0". Also returns the
    -- next cursor, unless the scan is complete. A holder that exists throughout is listed at least
    -- once. Read-only.
    local function scan_holders(key, cursor, page_size)
        local size = require("is_member_set")(key, owner_id) and call("ZCARD", key)
        if cursor == "0" and not (size and size > page_size) then
            return list_holders(key)
        elseif not size then
            return {}
        end
        return require("scan_members")(key, cursor, page_size, size, owner_id, get_time_us())
    end

    local function get_holder_ttl_ms(key, stored_id)
        return is_set_member(stored_id) and load_member_set().get_ttl_ms(key, stored_id) or
            call("PTTL", key)
    end

    -- The time until the lock admits a waiter in `mode` if no holder renews; -1 for never.
    local function get_ttl_ms(key, holders, mode)
        if holders.min_expiry and mode == holders.mode then
            return holders.min_expiry - member_set.now_ms
        end
        return call("PTTL", key)
    end

    -- The stored id of `id`, or nil if it does not hold the lock.
    local function find_holder(key, id)
        if is_set_member(id) then
            return load_member_set().get_ttl_ms(key, id) and id or
                member_set.get_ttl_ms(key, "!" .. id) and "!" .. id or nil
        end
        local stored_id = redis.pcall("GET", key)
        return (stored_id == id or stored_id == "!" .. id) and stored_id or nil
    end

    -- As find_holder(), but the fence, mode and label may differ. In a large sorted set it may miss
    -- a holder whose id differs, which then expires.
    local function find_holder_by_nonce(key, id)
        local holders, nonce = get_holders(key), owner_id.get_nonce(id)
        if not holders or not holders.mode then
            return nil
        elseif not holders.min_expiry then
            return owner_id.get_nonce(holders.id) == nonce and holders.id or nil
        end
        return is_set_member(id) and find_holder(key, id) or
            member_set.find_by_nonce(key, nonce, holders.count)
    end

    -- The caller has checked that the lock admits `id`.
    local function add_holder(key, id, ttl_ms)
        if is_set_member(id) then
            load_member_set().add(key, id, ttl_ms)
        else
            call("SET", key, id, "PX", string.format("%.0f", ttl_ms))
        end
    end

    -- This function and remove_holder() have a last parameter, `is_migrating`, which only a format
    -- with several keys needs.
    local function set_holder_ttl(key, stored_id, ttl_ms)
        if is_set_member(stored_id) then
            load_member_set().remove_expired(key)
            member_set.add(key, stored_id, ttl_ms)
        else
            call("PEXPIRE", key, string.format("%.0f", ttl_ms))
        end
    end

    -- Raises a holder's TTL to at least `ttl_ms`.
    local function extend_holder(key, stored_id, ttl_ms)
        if get_holder_ttl_ms(key, stored_id) < ttl_ms then
            set_holder_ttl(key, stored_id, ttl_ms)
        end
    end

    local function remove_holder(key, stored_id)
        if is_set_member(stored_id) then
            load_member_set().remove(key, stored_id)
        else
            call("DEL", key)
        end
    end

    local function remove_all_holders(key)
        load_member_set().invalidate(key)
        call("DEL", key)
    end

    -- Replaces a holder by `id`, whose TTL is the greater of `ttl_ms` and the holder's. The key is
    -- deleted only to change its type, since a script cannot recreate it while its slot migrates.
    local function replace_holder(key, stored_id, id, ttl_ms)
        ttl_ms = math.max(ttl_ms, get_holder_ttl_ms(key, stored_id))
        if is_set_member(stored_id) ~= is_set_member(id) then
            remove_holder(key, stored_id)
        else
            -- A server at maxmemory accepts this as a script's first write, and then the others.
            set_holder_ttl(key, stored_id, ttl_ms)
        end
        add_holder(key, id, ttl_ms)
        if is_set_member(stored_id) and is_set_member(id) and stored_id ~= id then
            remove_holder(key, stored_id)
        end
    end

    return { get_holders = get_holders, list_holders = list_holders, scan_holders = scan_holders,
        get_holder_ttl_ms = get_holder_ttl_ms, get_ttl_ms = get_ttl_ms, find_holder = find_holder,
        find_holder_by_nonce = find_holder_by_nonce, add_holder = add_holder,
        set_holder_ttl = set_holder_ttl, extend_holder = extend_holder,
        remove_holder = remove_holder, remove_all_holders = remove_all_holders,
        replace_holder = replace_holder }
end
