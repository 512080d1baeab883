-- Executes one batch of lock operations. Each operation has its own result or error, and the
-- operations on one lock take effect in batch order. The reply is the list of results or, for a
-- batch of one, the result itself.
--
--   KEYS  n lock keys, their n queue keys, the client's stale-request watermark key, the fence
--         counter, and the epoch key. A batch of renewals omits the queue keys and the counter.
--         While a slot migrates, a batch has only the lock keys and perhaps the epoch key. Without
--         queue keys it contains no acquire and grants to no waiter.
--   ARGV  a header; for each operation its request string, owner id and duration in milliseconds;
--         the epoch argument (protocol/epoch.h); optionally a new stale-request watermark.
--
-- The header is "-<sent_at>" if the batch has no acquire, else "<sent_at> <publish_command>
-- <channel>" (see queue.lua). general_path.lua defines the request strings and the results. If the
-- epoch is not as the client's argument says, or does not grant, the reply is epoch.lua's report
-- with the results appended.
--
-- A uniform batch has a shorter ARGV, and may have one result for all: see uniform_batch.lua. So
-- does one that spans the slots of a Cluster node: see scattered_batch.lua.
--
-- The server pays for every table, string and closure on every call, so each module is loaded only
-- where it is needed.
local keys, args, call = KEYS, ARGV, redis.call
local MINUS_SIGN, DIGIT_ZERO, DIGIT_NINE = 45, 48, 57
local batch_kind = args[1]:byte()
local is_uniform_renewal = batch_kind == NXL_UNIFORM_EXTEND
local is_scattered = batch_kind == NXL_UNIFORM_SCATTERED
local uniform_result = batch_kind > DIGIT_NINE and not is_uniform_renewal and not is_scattered and
    require("uniform_batch")(batch_kind)
if uniform_result then
    return uniform_result
end

local count = (#args - 2 - (#args - 2) % 3) / 3
local header, epoch_argument, new_watermark = args[1], args[3 * count + 2], args[3 * count + 3]
if is_uniform_renewal then
    count = #keys - 2
    header, epoch_argument, new_watermark = header:match(" (.*)"), args[3], args[count + 4]
elseif is_scattered then
    count, header, epoch_argument, new_watermark = 1, header:match(" (.*)"), args[3], nil
end
local has_queue_keys = #keys > count + 2
local watermark_index = has_queue_keys and #keys - 2 or count + 1
local epoch_key = keys[count + 1] and keys[#keys]

-- One EXISTS covers the queues and the watermark key. Usually none of them exists.
local queues_empty = has_queue_keys and
    call("EXISTS", unpack(keys, count + 1, watermark_index)) == 0
if keys[count + 2] and (not queues_empty or new_watermark) then
    require("stale_request")(keys[watermark_index], tonumber(header:match("%d+")),
        tonumber(new_watermark), epoch_key)
end

local now_us, last_fence, stored_fence, was_counter_missing, index

-- The server's time, which is constant throughout the batch.
local function get_time_us()
    if not now_us then
        local time = redis.call("TIME")
        now_us = time[1] * 1000000 + time[2]
    end
    return now_us
end

-- Allocates `fence_count` fences and returns the highest. Fences follow the clock, so they increase
-- even if the counter is lost; it covers a clock that steps back or is overtaken.
-- The first write assumes that the clock is ahead, and then usually covers the whole batch.
--
-- In a quorum acquire, `id` carries a proposed fence so that the servers agree. It is accepted only
-- up to MAX_PROPOSAL_LEAD_US ahead of the clock, or competing clients would raise it without bound.
local function allocate_fences(fence_count, id)
    local COUNTER_TTL_SECONDS, MAX_PROPOSAL_LEAD_US = "NXL_COUNTER_TTL_SECONDS", 50000
    if not last_fence then
        stored_fence = get_time_us() + count
        local counter_key, text = KEYS[#KEYS - 1], string.format("%.0f", stored_fence)
        local reply = redis.pcall("SET", counter_key, text, "EX", COUNTER_TTL_SECONDS, "GET")
        local previous = tonumber(reply)
        -- Redis 6.0 lacks the GET option. These commands raise any other error again.
        if not previous and type(reply) == "table" then
            previous = tonumber(redis.call("GET", counter_key))
            redis.call("SET", counter_key, text, "EX", COUNTER_TTL_SECONDS)
        end
        last_fence = previous and previous > now_us and previous or now_us
        was_counter_missing = not previous
    end
    if was_counter_missing and index and last_fence == now_us then
        -- The counter may have been evicted while it was ahead of the clock.
        last_fence = math.max(now_us + NXL_MAX_FENCE_LEAD_US + 1000, index.get_quorum_fence())
    end
    local proposed = id and id:byte(NXL_FENCE_OFFSET + 1) ~= DIGIT_ZERO and
        tonumber(id:sub(NXL_FENCE_OFFSET + 1, NXL_FENCE_OFFSET + NXL_FENCE_DIGITS))
    local is_accepted =
        proposed and proposed > last_fence and proposed < now_us + MAX_PROPOSAL_LEAD_US
    last_fence = is_accepted and proposed or last_fence + fence_count
    if is_accepted or last_fence > stored_fence then
        stored_fence = is_accepted and last_fence or last_fence + count
        redis.call("SET", KEYS[#KEYS - 1], string.format("%.0f", stored_fence), "EX",
            COUNTER_TTL_SECONDS)
    end
    return last_fence
end

-- A server at maxmemory rejects only a script's first write. Writing the counter first makes the
-- acquires fail even if a release precedes them.
local acquire_error
local has_acquire = header:byte() ~= MINUS_SIGN and not is_scattered
if has_acquire then
    local succeeded, failure = pcall(allocate_fences, 0)
    acquire_error = not succeeded and failure
end

-- In a slot that may be new to a Cluster node, the client sends an argument that is never cached.
local epoch_report
local index_mode, record_key = epoch_argument:byte() - DIGIT_ZERO, nil
if epoch_argument ~= "0" then
    record_key = epoch_key
    if epoch_argument:byte(3) ~= MINUS_SIGN then
        local tag, prefix = epoch_argument:match("^. (%d+) %S+ %S+ . %S+ %S+ %S+ %S+ %S+ (.*)$")
        record_key = prefix .. "\0{" .. tag .. "}node"
    end
    if not record_key or
        not require("is_epoch_check_cached")(record_key, epoch_argument, get_time_us()) then
        epoch_report = require("epoch")(epoch_key, epoch_argument, get_time_us())
        index_mode = epoch_report and epoch_report[2] or index_mode
    end
end
-- The epoch check covers only an index that shares the key of its record. That of a Cluster's slot
-- can have an evicted ticket or done marker long after the node has stopped evicting.
if index_mode == NXL_INDEX_OFF and epoch_key and epoch_key ~= record_key and
    require("has_index_entries")(epoch_key) then
    index_mode = NXL_INDEX_DRAINING
end
local epoch_state = epoch_report and epoch_report[6] or NXL_EPOCH_GRANTING

if index_mode ~= NXL_INDEX_OFF and epoch_key then
    index = require("holder_index")(epoch_key, index_mode ~= NXL_INDEX_DRAINING, get_time_us)
    if has_acquire and not acquire_error then
        index.remove_expired(2 * count + 8)
        allocate_fences(0) -- Accounts for a missing counter even if nothing is granted.
    end
end

-- Without the epoch key the index cannot be updated. The report makes the client declare it.
local lacks_index = index_mode ~= NXL_INDEX_OFF and not index
local may_use_fast_grant = not acquire_error and epoch_state == NXL_EPOCH_GRANTING and
    index_mode ~= NXL_INDEX_EVICTABLE
local may_use_fast_path = epoch_state ~= NXL_EPOCH_SUSPECT and not lacks_index
local delayed_epoch_id = epoch_state == NXL_EPOCH_DELAYED and epoch_report[4]
local results = is_uniform_renewal and may_use_fast_path and not index and
    require("uniform_renewal")(count, delayed_epoch_id) and NXL_RESULT_OK or
    is_scattered and require("scattered_batch")(may_use_fast_grant and not index, get_time_us())
local is_served = results
if not is_served then
    if is_uniform_renewal then
        require("expand_uniform_batch")(count, "")
    end
    results = may_use_fast_path and require("fast_path")(count, queues_empty, get_time_us,
        may_use_fast_grant and allocate_fences, index, delayed_epoch_id)
    is_served = count == 1 and results
end
if not is_served then
    results = results or {}
    local run_general_path, batch
    for i = 1, count do
        if lacks_index then
            results[i] = { err = "TRYAGAIN the holder index of a migrating slot was not declared" }
        elseif not results[i] then
            if not batch then
                batch = { get_time_us = get_time_us, allocate_fences = allocate_fences,
                    acquire_error = acquire_error, header = header, queues_empty = queues_empty,
                    index = index, index_mode = index_mode, epoch_key = epoch_key,
                    epoch_argument = epoch_argument, epoch_report = epoch_report,
                    epoch_state = epoch_state }
                run_general_path = require("general_path")(batch)
            end
            local succeeded, result = pcall(run_general_path, i, keys[i],
                has_queue_keys and keys[count + i], args[3 * i - 1], args[3 * i],
                tonumber(args[3 * i + 1]))
            results[i] = succeeded and result or
                { err = type(result) == "table" and result.err or tostring(result) }
            epoch_report = batch.epoch_report
        end
    end
    if batch and batch.queue and batch.queue.groups and batch.epoch_state == NXL_EPOCH_GRANTING then
        -- After an error here, the waiters' next requests continue.
        pcall(batch.queue.groups.finish_batch)
    end
    results = count == 1 and results[1] or results
end
if epoch_report then
    epoch_report[#epoch_report + 1] = results
end
return epoch_report or results
