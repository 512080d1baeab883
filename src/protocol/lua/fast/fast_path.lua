-- Serves the uncontended operations of a batch with few commands and closures. Only operations with
-- a lower-case opcode qualify, and the effect equals that of general_path.lua.
--
-- For each lock it serves a prefix of that lock's operations and leaves the rest to the general
-- path, which preserves batch order. Returns the results by batch index, with nil for an operation
-- that it did not serve. For a batch of one it returns the result itself, or a falsy value.
--
-- `allocate_fences` is false if it must not grant. `index` is the holder index, if that is in use.
-- `delayed_epoch_id` is the id of the epoch if its restart delay is running.
return function(count, queues_empty, get_time_us, allocate_fences, index, delayed_epoch_id)
    local keys, args, call, get_byte = KEYS, ARGV, redis.call, string.byte

    -- Step 1: find the operations that the value of their lock key decides.
    -- A batch has few distinct request strings, and a table lookup costs less than a call.
    local results, opcodes = count > 1 and {}, {}
    local read_keys, read_indexes, read_count, members = nil, nil, 0, nil
    for i = 1, count do
        local opcode = opcodes[args[3 * i - 1]]
        if not opcode then
            opcode = get_byte(args[3 * i - 1])
            opcodes[args[3 * i - 1]] = opcode
        end
        if opcode == NXL_OPCODE_FAST_EXTEND or opcode == NXL_OPCODE_FAST_ONCE or
            opcode == NXL_OPCODE_FAST_RELEASE and
            (queues_empty or
                count > 1 and keys[count + i] and call("EXISTS", keys[count + i]) == 0) then
            if read_count == 0 then
                read_keys, read_indexes = {}, {}
            end
            read_count = read_count + 1
            read_keys[read_count], read_indexes[read_count] = keys[i], i
        elseif queues_empty and (opcode == NXL_OPCODE_FAST_ACQUIRE_SHARED or
            opcode == NXL_OPCODE_FAST_RELEASE_SHARED) then
            members = members or require("member_buffer")(get_time_us, index)
            if opcode == NXL_OPCODE_FAST_RELEASE_SHARED then
                members.prefetch(keys[i], args[3 * i])
            end
        end
    end

    -- Step 2: serve exclusive releases, renewals and duplicate `once` calls with one MGET and one
    -- DEL. A value is outdated after a release of its lock or an operation that is still pending.
    if read_count > 0 then
        local values, read_index = call("MGET", unpack(read_keys)), 1
        local is_outdated, single_result, restoring_request = results and {}, nil, nil
        local released_keys, released_count = read_keys, 0 -- reuses the table
        for i = 1, read_indexes[read_count] do
            -- `holder_id` is false if the lock is free, and nil if that is unknown.
            local key, request, holder_id, result = keys[i], args[3 * i - 1], nil, nil
            local opcode = opcodes[request]
            if i == read_indexes[read_index] then
                if not (is_outdated and is_outdated[key]) then
                    holder_id = values[read_index]
                end
                read_index = read_index + 1
            end
            if holder_id == false and delayed_epoch_id and opcode == NXL_OPCODE_FAST_EXTEND then
                -- After a restart every hold restores its record, within one validity time.
                if request ~= restoring_request then
                    local epoch_id = tonumber(request:match("^.@(%d+)$"))
                    restoring_request = epoch_id and epoch_id ~= delayed_epoch_id and request
                end
                if restoring_request and not (index and index.has_holders(key)) then
                    local reply = redis.pcall("SET", key, args[3 * i], "NX", "PX", args[3 * i + 1])
                    result = reply and reply.ok and NXL_RESULT_OK or nil
                    if result and index then
                        index.buffer_addition(key, args[3 * i], args[3 * i + 1])
                    end
                end
            elseif holder_id and opcode == NXL_OPCODE_FAST_ONCE then
                local mode = holder_id:find("^nx1:") and get_byte(holder_id, NXL_MODE_OFFSET + 1)
                if mode == NXL_MODE_DONE then
                    local ttl_ms = call("PTTL", key)
                    result = ttl_ms > 0 and -1 - ttl_ms or -1
                elseif mode == NXL_MODE_ONCE then
                    result = { NXL_RESULT_BUSY, call("PTTL", key), 0, holder_id }
                end
            elseif holder_id == args[3 * i] then
                if opcode == NXL_OPCODE_FAST_RELEASE then
                    released_count = released_count + 1
                    released_keys[released_count], result = key, NXL_RESULT_OK
                    if index then
                        index.buffer_removal(key, holder_id)
                    end
                elseif redis.REDIS_VERSION_NUM then -- GT requires Redis 7.0, as does this field.
                    call("PEXPIRE", key, args[3 * i + 1], "GT")
                    if index then
                        index.buffer_addition(key, holder_id, args[3 * i + 1])
                    end
                    if not request:find("NXL_LETTER_RETAIN", 2, true) then
                        result = NXL_RESULT_OK
                    elseif allocate_fences and
                        (queues_empty or count > 1 and call("EXISTS", keys[count + i]) == 0) then
                        result = tonumber((select(2, pcall(allocate_fences, 1))))
                    end
                end
            end
            if results then
                results[i] = result
                if not result or opcode == NXL_OPCODE_FAST_RELEASE then
                    is_outdated[key] = true
                end
            else
                single_result = result
            end
        end
        if released_count > 0 then
            call("DEL", unpack(released_keys, 1, released_count))
        end
        if index then
            index.flush()
        end
        if single_result then
            return single_result
        end
    end

    -- Step 3: serve acquires, and releases of readers and permits.
    local is_deferred, fence_base, id_format
    for i = 1, count do
        if not (results and results[i]) and not (is_deferred and is_deferred[keys[i]]) then
            local key, opcode, id = keys[i], opcodes[args[3 * i - 1]], args[3 * i]
            local may_grant, result
            if opcode == NXL_OPCODE_FAST_ACQUIRE or opcode == NXL_OPCODE_FAST_ONCE then
                may_grant = allocate_fences and not (members and members.has_changes(key)) and
                    (queues_empty or count > 1 and call("EXISTS", keys[count + i]) == 0) and
                    not (index and index.has_holders(key))
            elseif opcode == NXL_OPCODE_FAST_ACQUIRE_SHARED then
                may_grant = allocate_fences and members and members.is_admitted(key, id)
            elseif opcode == NXL_OPCODE_FAST_RELEASE_SHARED then
                result = members and members.remove(key, id) and NXL_RESULT_OK
            end

            -- Every grant of the fast path is made here. The result is the fence.
            if may_grant then
                -- As owner_id.with_fence(), but the high half is formatted once for the batch.
                local fence = allocate_fences(1, id)
                local low_digits = fence % 1e8
                if fence - low_digits ~= fence_base then
                    fence_base = fence - low_digits
                    id_format = string.format("nx1:%08d%%08d", fence_base / 1e8)
                end
                id = id_format:format(low_digits) .. id:sub(NXL_FENCE_OFFSET + NXL_FENCE_DIGITS + 1)
                if opcode == NXL_OPCODE_FAST_ACQUIRE_SHARED then
                    members.add(key, id, args[3 * i + 1])
                    result = fence
                else
                    local reply = redis.pcall("SET", key, id, "NX", "PX", args[3 * i + 1])
                    result = reply and reply.ok and fence
                    if result and index then
                        index.buffer_addition(key, id, args[3 * i + 1])
                    end
                end
            end

            if count == 1 then
                results = result
            elseif result then
                results[i] = result
            else
                is_deferred = is_deferred or {}
                is_deferred[key] = true
            end
        end
    end
    if members then
        members.flush()
    end
    if index then
        index.flush()
    end
    return results
end
