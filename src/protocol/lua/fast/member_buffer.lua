-- A write buffer for the readers and permits that fast_path.lua adds and removes, so that each lock
-- needs one ZADD and one ZREM. Queries take the buffered changes into account.
--
-- `index` is the holder index, if that is in use. The caller flushes it.
return function(get_time_us, index)
    local owner_id = require("owner_id")
    local member_set = require("member_set")(owner_id, get_time_us)
    local MAX_WEIGHT = 32 -- keeps the members of a batch within the limit of unpack()
    local get_substring = string.sub

    -- The state of each lock, by key and also as a list in order of first use. `additions` and
    -- `removals` are the arguments of its ZADD and ZREM.
    local locks = {}

    -- The ids of a batch usually differ only before their mode, and have one TTL.
    local last_suffix, last_mode, last_weight, last_ttl_ms, last_expiry

    local function get_lock(key)
        local lock = { key = key, prefetch_ids = {}, additions = {}, removals = {},
            is_member = false, holders = false, stored_count = 0, weight_change = 0 }
        locks[key], locks[#locks + 1] = lock, lock
        return lock
    end

    local function parse_id(id)
        local suffix = get_substring(id, NXL_MODE_OFFSET)
        if suffix ~= last_suffix then
            last_suffix, last_mode, last_weight =
                suffix, owner_id.get_mode(id), owner_id.get_weight(id)
        end
        return last_mode, last_weight
    end

    -- Declares an id that will be passed to remove(), so that one command looks up all of them.
    local function prefetch(key, id)
        local ids = (locks[key] or get_lock(key)).prefetch_ids
        ids[#ids + 1] = id
    end

    local function has_changes(key)
        local lock = locks[key]
        return lock and (lock.additions[1] or lock.removals[1])
    end

    -- The set of those `ids` that are unexpired members.
    local function find_members(key, ids)
        local expiries, now_ms = redis.pcall("ZMSCORE", key, unpack(ids)), member_set.now_ms
        local is_member, has_failed = {}, expiries.err
        for i = 1, #ids do
            -- Redis 6.0 lacks ZMSCORE.
            local expiry = has_failed and tonumber(redis.pcall("ZSCORE", key, ids[i]) or nil) or
                expiries[i]
            is_member[ids[i]] = expiry and expiry - now_ms >= 0
        end
        return is_member
    end

    -- Returns false if `id` does not hold the lock, or its weight exceeds MAX_WEIGHT.
    local function remove(key, id)
        local lock, _, weight = locks[key], parse_id(id)
        local is_member = lock.is_member or find_members(key, lock.prefetch_ids)
        lock.is_member = is_member
        if not is_member[id] or weight > MAX_WEIGHT then
            return false
        end
        is_member[id], lock.weight_change = nil, lock.weight_change - weight
        member_set.append_members(lock.removals, id, weight)
        if index then
            index.buffer_removal(key, id)
        end
        return true
    end

    -- Whether the lock admits `id` as another holder. If so, the caller must add() it next.
    local function is_admitted(key, id)
        local lock, mode, weight = locks[key] or get_lock(key), parse_id(id)
        local holders = lock.holders
        if not holders then
            -- This fails if the key has another type.
            local succeeded, stored = pcall(member_set.get_holders, key)
            local may_need_rebuild = index and succeeded and
                (stored and index.get_rebuild_cursor or index.has_holders)(key)
            if not succeeded or stored and stored.is_foreign or may_need_rebuild then
                return false
            end
            holders = { mode = stored and stored.mode, count = 0 }
            lock.holders, lock.stored_count = holders, stored and stored.count or 0
        end
        holders.count = lock.stored_count + lock.weight_change
        if holders.count == 0 then
            holders.mode = mode
        end
        return weight <= MAX_WEIGHT and owner_id.admits_mode(holders, mode, weight)
    end

    local function add(key, id, ttl_ms)
        local lock = locks[key]
        if ttl_ms ~= last_ttl_ms then
            last_ttl_ms, last_expiry = ttl_ms, string.format("%.0f", member_set.now_ms + ttl_ms)
        end
        lock.weight_change = lock.weight_change + last_weight
        member_set.append_members(lock.additions, id, last_weight, last_expiry)
        if index then
            index.buffer_addition(key, id, ttl_ms)
        end
    end

    local function flush()
        for _, lock in ipairs(locks) do
            if lock.additions[1] then
                redis.call("ZADD", lock.key, unpack(lock.additions))
            end
            if lock.removals[1] then
                redis.call("ZREM", lock.key, unpack(lock.removals))
            end
            if has_changes(lock.key) then
                member_set.expire_with_last_member(lock.key)
            end
        end
    end

    return { prefetch = prefetch, has_changes = has_changes, remove = remove,
        is_admitted = is_admitted, add = add, flush = flush }
end
