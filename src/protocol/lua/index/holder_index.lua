-- A copy of the holders that eviction cannot remove. The volatile-* policies evict only keys with a
-- TTL, and this sorted set has none. The allkeys-* policies evict it together with the epoch
-- record.
--
--   member                      score
--   n<owner id> <lock key>      a negative hash of the lock key, to find the holders of a lock
--   e<owner id> <lock key>      the holder's expiry in epoch milliseconds
--   t<owner id> <queue key>     the same expiry, only for a ticket
--   w- <watermark key>          when to delete that key; see stale_request.lua
--   n- <lock key>               while the record is partly rebuilt: where to continue
--   e- <lock key>               when to remove that entry
--
-- Other state that eviction must not remove is stored like a holder, with its key in place of the
-- lock key: a highest fence (fenced.lua), a ticket's steps, and a displaced done marker.
--
-- Version 0.1 releases a ticket without updating the index, but it does remove every queue entry
-- that it cannot parse. So a ticket also has a marker in its queue, and counts as released once
-- that is gone, unless the policy is allkeys-* or unknown. A queue with a marker has no TTL.
--
-- Unless `is_adding`, the server has stopped evicting, and an update removes the holder's entries.
return function(index_key, is_adding, get_time_us)
    local call, format = redis.call, string.format
    local REBUILD_BASE_SCORE = -2e9 -- below every name score

    -- ZADD GT for pairs of score and member. Redis 6.0 lacks that option; the fallback raises any
    -- other error again.
    local function raise_scores(...)
        if tonumber(redis.pcall("ZADD", index_key, "GT", ...)) then
            return
        end
        for i = 1, select("#", ...), 2 do
            local score, member = select(i, ...)
            local old_score = tonumber(call("ZSCORE", index_key, member))
            if not old_score or old_score < tonumber(score) then
                call("ZADD", index_key, score, member)
            end
        end
    end
    local index = { is_adding = is_adding }

    local function get_time_ms()
        return math.floor(get_time_us() / 1000)
    end

    local get_name_score = require("get_name_score")

    local function get_marker(id)
        return "#" .. id:match("nx1:%d+:(%x+)")
    end

    -- The queue key may be undeclared. Its waiters set the TTL again with their next request.
    local function remove_marker(id, queue_key)
        call("ZREM", index_key, "t" .. id .. " " .. queue_key)
        if redis.pcall("ZREM", queue_key, get_marker(id)) == 1 then
            redis.pcall("PEXPIRE", queue_key, "NXL_QUEUE_ENTRY_TTL_MS")
        end
    end

    -- The ACL of version 0.1 has no PERSIST. Waiters beyond the limit return with their next
    -- request.
    local function remove_queue_ttl(queue_key)
        if call("PTTL", queue_key) >= 0 then
            local entries = call("ZRANGE", queue_key, "0", "999", "WITHSCORES")
            for i = 1, #entries, 2 do
                entries[i], entries[i + 1] = entries[i + 1], entries[i]
            end
            call("DEL", queue_key)
            call("ZADD", queue_key, unpack(entries))
        end
    end

    local function may_evict_markers()
        local policy = require("get_eviction_policy")(require("read_text")("INFO", "memory"))
        return policy and not policy:find("^volatile")
    end

    -- Returns nil if `id` has no entry, or if `queue_key` is given and shows that version 0.1 has
    -- released it.
    function index.get_ttl_ms(key, id, queue_key)
        local is_released = queue_key and
            call("ZSCORE", index_key, "t" .. id .. " " .. queue_key) and
            not redis.pcall("ZSCORE", queue_key, get_marker(id)) and not may_evict_markers()
        local expiry = not is_released and
            tonumber(call("ZSCORE", index_key, "e" .. id .. " " .. key) or nil)
        return expiry and expiry - get_time_ms() or nil
    end

    function index.has_holders(key)
        local score = get_name_score(key)
        return call("ZRANGEBYSCORE", index_key, score, score, "LIMIT", "0", "1")[1] ~= nil
    end

    -- `queue_key` may be nil. Returns whether `id` was a ticket. With `is_replacing` the caller
    -- adds the ticket again, so its marker stays.
    function index.remove(key, id, queue_key, is_replacing)
        local entry = id .. " " .. key
        local is_ticket = queue_key and call("ZSCORE", index_key, "t" .. id .. " " .. queue_key)
        call("ZREM", index_key, "n" .. entry, "e" .. entry)
        if is_ticket and is_replacing and is_adding then
            call("ZREM", index_key, "t" .. id .. " " .. queue_key)
        elseif is_ticket then
            remove_marker(id, queue_key)
        end
        return is_ticket
    end

    -- Calls `change` while an expired entry keeps the set from being deleted. While its slot
    -- migrates, a script cannot access a key that it has deleted.
    function index.keep_key(change)
        call("ZADD", index_key, "0", "e- -")
        change()
        call("ZREM", index_key, "e- -")
    end

    -- Raises the holder's TTL to at least `ttl_ms`. `ticket_queue_key` is set only for a ticket.
    function index.add(key, id, ttl_ms, ticket_queue_key)
        if not is_adding then
            index.remove(key, id, ticket_queue_key)
            return
        end
        local entry, expiry = id .. " " .. key, format("%.0f", get_time_ms() + ttl_ms)
        raise_scores(get_name_score(key), "n" .. entry, expiry, "e" .. entry)
        if ticket_queue_key then
            raise_scores(expiry, "t" .. id .. " " .. ticket_queue_key)
            remove_queue_ttl(ticket_queue_key)
            call("ZADD", ticket_queue_key, "NXL_TICKET_MARKER_SCORE", get_marker(id))
        end
    end

    -- The arguments of ZADD and ZREM for flush(), and the expiry that was formatted last.
    local additions, removals, buffered_ttl_ms, buffered_expiry

    -- This function and the next are like remove() and add() for a holder that is not a ticket, but
    -- take effect at flush().
    function index.buffer_removal(key, id)
        removals = removals or {}
        local length = #removals
        removals[length + 1] = "n" .. id .. " " .. key
        removals[length + 2] = "e" .. id .. " " .. key
    end

    function index.buffer_addition(key, id, ttl_ms)
        if not is_adding then
            index.buffer_removal(key, id)
            return
        elseif ttl_ms ~= buffered_ttl_ms then
            buffered_ttl_ms, buffered_expiry = ttl_ms, format("%.0f", get_time_ms() + ttl_ms)
        end
        additions = additions or {}
        local length = #additions
        additions[length + 1], additions[length + 2] = get_name_score(key), "n" .. id .. " " .. key
        additions[length + 3], additions[length + 4] = buffered_expiry, "e" .. id .. " " .. key
    end

    -- Removals come last, since a holder may renew and then release in one batch.
    function index.flush()
        if additions then
            raise_scores(unpack(additions))
        end
        if removals then
            call("ZREM", index_key, unpack(removals))
        end
        additions, removals = nil, nil
    end

    -- The indexed holders of a lock as {id, ttl_ms}, where `ttl_ms` is not positive for one that
    -- has expired or that version 0.1 has released. `queue_key` and `cursor` may be nil. Read-only.
    --
    -- It lists one page; see index_page.lua. If more remain, it also returns the next cursor, and
    -- the list has an `omitted_count`.
    function index.list_holders(key, queue_key, cursor)
        local score, holders = get_name_score(key), {}
        local members = call("ZRANGEBYSCORE", index_key, score, score, "LIMIT", "0",
            format("%d", NXL_HOLDER_PAGE_SIZE + 1))
        local read_page = members[NXL_HOLDER_PAGE_SIZE + 1] and require("index_page")
        cursor = read_page and cursor
        -- The loop skips pages that have only the entries of another key with the same hash.
        repeat
            if read_page then
                members, cursor, holders.omitted_count =
                    read_page(index_key, score, cursor, NXL_HOLDER_PAGE_SIZE)
            end
            for _, member in ipairs(members) do
                local id, member_key = member:match("^n(%S+) (.*)$")
                if member_key == key then
                    holders[#holders + 1] =
                        { id = id, ttl_ms = index.get_ttl_ms(key, id, queue_key) or 0 }
                end
            end
        until holders[1] or not cursor
        return holders, cursor
    end

    -- The cursor for list_holders() at which the rebuild of a record continues, or nil.
    function index.get_rebuild_cursor(key)
        local score = tonumber(call("ZSCORE", index_key, "n- " .. key) or nil)
        return score and REBUILD_BASE_SCORE - score
    end

    -- A nil `cursor` ends the rebuild. The entry outlasts every holder that is not restored yet.
    function index.set_rebuild_cursor(key, cursor)
        if cursor then
            call("ZADD", index_key, format("%.0f", REBUILD_BASE_SCORE - cursor), "n- " .. key,
                format("%.0f", get_time_ms() + NXL_MAX_LEASE_MS), "e- " .. key)
        else
            index.remove(key, "-")
        end
    end

    -- The entry has the score of the lock `key`, so that no fast path grants a `once` on that.
    function index.add_displaced_marker(key, queue_key, id, ttl_ms)
        if is_adding and ttl_ms > 0 then
            local entry = id .. " " .. queue_key
            raise_scores(get_name_score(key), "n" .. entry,
                format("%.0f", get_time_ms() + ttl_ms), "e" .. entry)
        end
    end

    -- Returns the id and the TTL of the lock's unexpired displaced marker, or nil.
    function index.get_displaced_marker(key, queue_key)
        local score = get_name_score(key)
        for _, member in ipairs(call("ZRANGEBYSCORE", index_key, score, score)) do
            local id, member_key = member:match("^n(%S+) (.*)$")
            local ttl_ms = member_key == queue_key and index.get_ttl_ms(queue_key, id)
            if ttl_ms and ttl_ms > 0 then
                return id, ttl_ms
            end
        end
    end

    -- Removes up to `max_count` expired entries, such as those of crashed holders.
    function index.remove_expired(max_count)
        local max_score = format("(%.0f", get_time_ms())
        for _, member in ipairs(call("ZRANGEBYSCORE", index_key, "0", max_score,
            "LIMIT", "0", format("%d", max_count))) do
            local kind, id, key = member:match("^(.)(%S+) (.*)$")
            if kind == "t" then
                remove_marker(id, key)
            elseif kind == "w" then
                call("ZREM", index_key, member)
                redis.pcall("DEL", key)
            else
                index.remove(key, id)
            end
        end
    end

    -- A fence from a quorum's fastest clock can be further ahead of this server's than reserved
    -- fences are. Its member is scored like a cached epoch check, and removed once it is past.
    function index.raise_quorum_fence(fence)
        call("ZADD", index_key, "GT", format("%.0f", fence), "fence")
    end

    function index.get_quorum_fence()
        return tonumber(call("ZSCORE", index_key, "fence") or 0)
    end

    -- Stores a stale-request watermark without a TTL. Each call removes more entries than it adds.
    function index.add_watermark(key, text)
        local expiry = get_time_ms() + (NXL_MAX_REQUEST_LIFETIME_SECONDS + 1) * 1000
        call("ZADD", index_key, format("%.0f", expiry), "w- " .. key)
        call("SET", key, text)
        index.remove_expired(4)
    end

    return index
end
