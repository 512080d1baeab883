-- Serves a uniform batch: plain exclusive acquires, or their releases, of distinct locks and with
-- the same request string and duration. The client sends one only if it knows the epoch, and the
-- holder index is NXL_INDEX_OFF or NXL_INDEX_ON. KEYS are as in lock.lua, and ARGV is
--
--   "<kind><request string> <header>", the duration, the epoch argument, n owner ids, and on a
--   Cluster the key of the node's epoch record
--
-- `kind` is one of NXL_UNIFORM_*. The id of an acquire lacks its version and fence.
--
-- If no lock has a waiter or another holder, this returns the one result that all operations have.
-- Fences must increase only for each name, so the grants share one. Otherwise it changes no lock,
-- rewrites ARGV into the form of lock.lua, and returns nil.
return function(kind)
    local keys, args, call = KEYS, ARGV, redis.call
    local DIGIT_ZERO = 48
    local count, has_index = (#keys - 3) / 2, args[3]:byte() == DIGIT_ZERO + NXL_INDEX_ON

    -- On a Cluster the epoch key exists only as a slot's index.
    local is_index_unexpected = args[count + 4] and not has_index

    if kind == NXL_UNIFORM_RELEASE then
        -- A release grants nothing, so it needs no epoch check. If the server has begun to use the
        -- holder index, an entry that this misses can only block the lock until the lease ends.
        local matches = call("EXISTS", unpack(keys, count + 1, 2 * count + 1)) == 0
        local holder_ids = matches and call("MGET", unpack(keys, 1, count))
        for i = 1, count do
            matches = matches and holder_ids[i] == args[3 + i]
        end
        if matches then
            call("DEL", unpack(keys, 1, count))
            if has_index then
                local entries = { 0, 0 }
                for i = 1, count do
                    entries[2 * i - 1] = "n" .. args[3 + i] .. " " .. keys[i]
                    entries[2 * i] = "e" .. args[3 + i] .. " " .. keys[i]
                end
                call("ZREM", keys[#keys], unpack(entries))
            end
            return NXL_RESULT_OK
        end
    elseif (is_index_unexpected and call("EXISTS", keys[#keys], unpack(keys, 1, 2 * count + 1)) or
        call("EXISTS", unpack(keys, 1, 2 * count + 1))) == 0 then
        local time = call("TIME")
        local fence = time[1] .. (#time[2] == 6 and time[2] or ("00000" .. time[2]):sub(-6))
        local now_us = fence + 0
        local entries = has_index and require("build_index_entries")(count, fence)
        local is_checked = (entries or not has_index) and
            require("is_epoch_check_cached")(args[count + 4] or keys[#keys], args[3], now_us)
        if is_checked and
            require("advance_counter")(keys[2 * count + 2], fence, is_index_unexpected) then
            if kind == NXL_UNIFORM_ACQUIRE then
                for i = 1, count do
                    call("SET", keys[i], "nx1:" .. fence .. args[3 + i], "PX", args[2])
                end
            else
                local pairs_and_expiry = { unpack(keys, 1, 2 * count + 2) } -- only for its size
                for i = 1, count do
                    pairs_and_expiry[2 * i - 1] = keys[i]
                    pairs_and_expiry[2 * i] = "nx1:" .. fence .. args[3 + i]
                end
                pairs_and_expiry[2 * count + 1], pairs_and_expiry[2 * count + 2] = "PX", args[2]
                call("MSETEX", "" .. count, unpack(pairs_and_expiry))
            end
            if entries then
                call("ZADD", keys[#keys], unpack(entries))
            end
            return now_us
        end
    end

    require("expand_uniform_batch")(count,
        kind == NXL_UNIFORM_RELEASE and "" or "nx1:0000000000000000")
end
