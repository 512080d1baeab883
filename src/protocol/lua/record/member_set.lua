-- The readers or permits of a lock in the default format: members of a sorted set, each scored by
-- its own expiry in epoch milliseconds. The key expires with the last of them.
--
-- A hold of weight n has n members with one score: its id, and then "<id>#2" to "<id>#n". So the
-- size of the set is the number of permits in use, which is what version 0.1 compares.
return function(owner_id, get_time_us)
    local call, format = redis.call, string.format
    local now_ms = (get_time_us() - get_time_us() % 1000) / 1000

    -- Cached by key for the batch, so that many operations on one sorted set need few commands: the
    -- result of get_holders(), and the member that expires last.
    local holders_cache, last_member_cache = {}, {}

    -- For each key that find_by_nonce() has read, those members by nonce. A member may have been
    -- removed since.
    local members_cache = {}

    local function invalidate(key)
        holders_cache[key], last_member_cache[key] = nil, nil
    end

    -- Appends the members of `id` to `arguments`, each after `score` if that is given.
    local function append_members(arguments, id, weight, score)
        local length = #arguments
        for i = 1, weight do
            if score then
                length = length + 1
                arguments[length] = score
            end
            length = length + 1
            arguments[length] = i == 1 and id or id .. "#" .. i
        end
        return arguments
    end

    local function expire_with_last_member(key)
        local last = call("ZRANGE", key, "-1", "-1", "WITHSCORES")
        last_member_cache[key] = last[1] and
            { id = last[1]:match("^[^#]*"), expiry = tonumber(last[2]) }
        if last[1] then
            -- PEXPIREAT would delete the key in its member's last millisecond.
            local expiry = last_member_cache[key].expiry
            call("PEXPIREAT", key, format("%.0f", expiry == now_ms and expiry + 1 or expiry))
        end
    end

    -- A server at maxmemory rejects ZADD as a script's first write, but accepts it after this one.
    local function remove_expired(key)
        if call("ZREMRANGEBYSCORE", key, "-inf", format("(%.0f", now_ms)) > 0 then
            invalidate(key)
        end
    end

    -- Falsy unless `id` is an unexpired member.
    local function get_ttl_ms(key, id)
        local expiry = tonumber(redis.pcall("ZSCORE", key, id) or nil)
        return expiry and expiry >= now_ms and expiry - now_ms
    end

    -- As get_holders() of record.lua, for a key that is a sorted set or is missing.
    local function get_holders(key)
        while not holders_cache[key] do
            local first = call("ZRANGE", key, "0", "0", "WITHSCORES")
            local mode, min_expiry = first[1] and owner_id.get_mode(first[1]), tonumber(first[2])
            if not mode or not owner_id.is_multi_holder(mode) then
                return first[1] and { is_foreign = true }
            elseif min_expiry < now_ms then
                remove_expired(key)
            else
                holders_cache[key] = { id = first[1], mode = mode, count = call("ZCARD", key),
                    min_expiry = min_expiry }
            end
        end
        return holders_cache[key]
    end

    -- Once per batch it reads NXL_MAX_SEARCH_COUNT of the set's `size` members from the two ends,
    -- where provisional and recent grants are.
    local function find_by_nonce(key, nonce, size)
        if not members_cache[key] then
            local half_count = NXL_MAX_SEARCH_COUNT / 2
            local ranges = size <= NXL_MAX_SEARCH_COUNT and { 0, -1 } or
                { 0, half_count - 1, -half_count, -1 }
            local members = {}
            for i = 1, #ranges, 2 do
                for _, stored_id in ipairs(call("ZRANGE", key, format("%d", ranges[i]),
                    format("%d", ranges[i + 1]))) do
                    members[owner_id.get_nonce(stored_id)] = stored_id
                end
            end
            members_cache[key] = members
        end
        local stored_id = members_cache[key][nonce] and members_cache[key][nonce]:match("^[^#]*")
        return stored_id and get_ttl_ms(key, stored_id) and stored_id or nil
    end

    -- Adds `id`, or replaces its TTL.
    local function add(key, id, ttl_ms)
        local expiry = now_ms + ttl_ms
        local holders, last_member = holders_cache[key], last_member_cache[key]
        local added_count = call("ZADD", key,
            unpack(append_members({}, id, owner_id.get_weight(id), format("%.0f", expiry))))
        if members_cache[key] then
            members_cache[key][owner_id.get_nonce(id)] = id
        end
        holders_cache[key] = holders and { id = id, mode = holders.mode,
            count = holders.count + added_count, min_expiry = math.min(holders.min_expiry, expiry) }
        if not last_member or expiry > last_member.expiry or id == last_member.id then
            expire_with_last_member(key)
        end
    end

    local function remove(key, stored_id)
        local removed_count =
            call("ZREM", key, unpack(append_members({}, stored_id, owner_id.get_weight(stored_id))))
        local holders, last_member = holders_cache[key], last_member_cache[key]
        holders_cache[key] = holders and holders.id ~= stored_id and { id = holders.id,
            mode = holders.mode, count = holders.count - removed_count,
            min_expiry = holders.min_expiry } or nil
        if not last_member or stored_id == last_member.id then
            expire_with_last_member(key)
        end
    end

    return { now_ms = now_ms, holders_cache = holders_cache, invalidate = invalidate,
        append_members = append_members, expire_with_last_member = expire_with_last_member,
        remove_expired = remove_expired, get_ttl_ms = get_ttl_ms, get_holders = get_holders,
        find_by_nonce = find_by_nonce, add = add, remove = remove }
end
