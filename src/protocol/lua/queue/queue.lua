-- The waiters of a lock: a sorted set whose score, the queue score, is the arrival time in
-- microseconds. An entry has these fields, separated by spaces:
--
--   refreshed_at          the server's time at the waiter's last request
--   ttl_ms                the requested lease, after a leading zero that version 0.1 omits; with a
--                         weight after "+", so that version 0.1 drops the entry and cannot grant
--                         it. That of a group (group_queue.lua) has two leading zeros
--   reserved_fence_count  how many fences to reserve with the grant
--   is_subscribed         1 if it subscribed, so that no subscriber means no waiter; 0 if it polls
--   id                    its owner id
--   sent_at               the client's time at that request, which a grant notification echoes
--   publish_command       PUBLISH or SPUBLISH
--   channel               where to notify it
--
-- The last three are the batch's `header`. Score 0 is reserved for yield_windows.lua, and
-- NXL_TICKET_MARKER_SCORE for holder_index.lua. The entry "!recall" stands for a recall that no
-- subscriber has received. It ends the retention at the next renewal, and counts as expired.
--
-- A negative score is that of a displaced done marker; see displace_marker.lua.
return function(batch)
    local call, record = redis.call, batch.record
    local queue, yield_windows

    -- The queue keys that this batch has written. If batch.queues_empty, every other is empty.
    local is_modified = {}

    -- By queue key: the displaced marker's id, once get_first_entry() has seen it.
    local displaced_ids = {}

    -- A batch removes this many entries from the heads of queues, and then MIN_STEP_COUNT for each
    -- further queue. The waiters' next requests continue from there. If a batch granted to more
    -- readers than it can have requests, their provisional leases would expire in a backlog.
    local remaining_step_count, last_queue_key = 64, nil

    -- A queue with a ticket marker must not expire. Only an indexed record has those.
    local function set_ttl(queue_key)
        if not (batch.index and
            call("ZRANGEBYSCORE", queue_key, "NXL_TICKET_MARKER_SCORE", "+inf")[1]) then
            local marker_ttl_ms = displaced_ids[queue_key] and
                require("get_displaced_ttl_ms")(batch, queue_key) or 0
            call("PEXPIRE", queue_key, marker_ttl_ms > NXL_QUEUE_ENTRY_TTL_MS and
                string.format("%.0f", marker_ttl_ms) or "NXL_QUEUE_ENTRY_TTL_MS")
        end
    end

    -- The caller may change the windows of op's queue.
    local function load_yield_windows(op)
        is_modified[op.queue_key], op.has_no_window = true, false
        yield_windows =
            yield_windows or require("yield_windows")(record, batch.get_time_us, set_ttl)
        return yield_windows
    end

    -- Forwards to yield_windows.lua.
    local function get_blocked_until(op, holders)
        if record.has_foreign_waiters or not op.has_no_window then
            return load_yield_windows(op).get_blocked_until(op, holders)
        end
    end

    -- The first waiter's entry with a score up to `max_score`, if given. Also sets
    -- op.has_no_window, since the same command shows whether score 0 has an entry.
    local function get_first_entry(op, max_score)
        if batch.queues_empty and not is_modified[op.queue_key] then
            op.has_no_window = true
            return nil
        end
        local limit =
            max_score and string.format("%.0f", max_score) or "(" .. "NXL_TICKET_MARKER_SCORE"
        local entry = call("ZRANGEBYSCORE", op.queue_key, "-inf", limit, "LIMIT", "0", "1")[1]
        if entry and entry:find("^nx1:") then
            displaced_ids[op.queue_key] = entry
            entry = call("ZRANGEBYSCORE", op.queue_key, "0", limit, "LIMIT", "0", "1")[1]
        end
        op.has_no_window = not entry or not entry:find("^%l")
        if op.has_no_window then
            return entry
        end
        return call("ZRANGEBYSCORE", op.queue_key, "(0", limit, "LIMIT", "0", "1")[1]
    end

    -- Grants in queue order while the lock admits the next waiter. Returns the waiter at which it
    -- stopped, if any; whether that waiter must poll; and until when a yield window blocks it.
    -- At the step limit the waiter must poll, and is an empty table if its entry has expired.
    -- It also stops at a group that this lock admits, and then sets the waiter's `group_entry`.
    local function grant_in_order(op, max_score)
        local MIN_STEP_COUNT = 2
        local owner_id, entry = batch.owner_id, get_first_entry(op, max_score)
        local holders = entry and record.get_holders(op.key)
        if op.queue_key ~= last_queue_key then
            last_queue_key = op.queue_key
            remaining_step_count = math.max(remaining_step_count, MIN_STEP_COUNT)
        end
        while entry do
            local waiter = require("parse_queue_entry")(entry, owner_id, batch.get_time_us())
            if waiter and not owner_id.is_admitted(holders, waiter.id) then
                return waiter, holders.is_foreign
            end
            if remaining_step_count == 0 or waiter and waiter.is_group then
                if waiter and waiter.is_group then
                    waiter.group_entry = entry
                end
                return waiter or {}, waiter ~= nil, not holders and batch.get_time_us() or nil
            end
            remaining_step_count = remaining_step_count - 1
            local is_alive = waiter and not require("is_disconnected")(waiter)
            local blocked_until = is_alive and get_blocked_until(op, holders)
            if blocked_until then
                return waiter, true, blocked_until
            end
            call("ZREM", op.queue_key, entry)
            if is_alive then
                local id = require("hand_off")(batch, op.key, waiter)
                if not owner_id.is_multi_holder(waiter.mode) then
                    if owner_id.is_retained(id) and require("has_queue_entries")(batch, op) then
                        require("recall_holder")(batch, op, id, waiter)
                    end
                    return waiter
                end
                holders = { id = id, mode = waiter.mode,
                    count = (holders and holders.count or 0) + owner_id.get_weight(id),
                    is_foreign = holders and holders.is_foreign }
            end
            entry = get_first_entry(op, max_score)
        end
    end

    -- Once this has set queue.groups, the batch must end with its finish_batch().
    local function load_groups()
        queue.groups = queue.groups or require("group_queue")(batch)
        return queue.groups
    end

    -- Grants to all waiters that the lock admits. The next waiter is woken if it must start to
    -- poll, or if `is_ttl_shortened`: the lock expires earlier than its last reply said.
    -- From the first group on, this is deferred to the end of the batch, unless `is_batch_end`.
    local function grant_to_waiters(op, is_ttl_shortened, is_batch_end)
        local EVIDENCE_KIND_INDEX = 12
        local waiter, needs_wakeup
        if not op.queue_key then
            return
        elseif batch.epoch_state == NXL_EPOCH_GRANTING and not batch.is_evictable_cluster then
            waiter, needs_wakeup = grant_in_order(op)
            if waiter and waiter.group_entry and not is_batch_end then
                load_groups().defer_queue(op, is_ttl_shortened)
                return
            end
            if displaced_ids[op.queue_key] then
                require("restore_marker")(batch, op, waiter or record.get_holders(op.key))
            end
            if not waiter and not op.has_no_window then
                load_yield_windows(op).clear_state_if_idle(op)
            end
        elseif batch.epoch_report and
            batch.epoch_report[EVIDENCE_KIND_INDEX] ~= NXL_EVIDENCE_NONE then
            -- Its next request collects the evidence, which takes less time than a heartbeat.
            local entry = get_first_entry(op)
            waiter =
                entry and require("parse_queue_entry")(entry, batch.owner_id, batch.get_time_us())
            needs_wakeup = true
        end
        if waiter and waiter.id and (needs_wakeup or is_ttl_shortened) then
            require("wake_waiter")(waiter, batch.owner_id)
        end
    end

    -- `entry` defaults to a new one for the caller.
    local function add_waiter(op, queue_score, entry)
        entry = entry or string.format("%.0f %s%s%.0f %d %d %s %s", batch.get_time_us(),
            batch.owner_id.get_weight(op.id) > 1 and "+" or "",
            op.flags[NXL_LETTER_GROUP] and "00" or "0", op.ttl_ms, op.reserved_fence_count,
            op.flags[NXL_LETTER_SUBSCRIBED] and not op.lacks_subscription and 1 or 0, op.id,
            batch.header)
        is_modified[op.queue_key] = true
        call("ZADD", op.queue_key, string.format("%.0f", queue_score), entry)
        if queue.search_results and queue.search_results[op.queue_key] then
            queue.search_results[op.queue_key][batch.owner_id.get_nonce(op.id)] = entry
        end
        set_ttl(op.queue_key)
    end

    -- remove_waiter.lua sets `search_results`.
    queue = { is_modified = is_modified, displaced_ids = displaced_ids, set_ttl = set_ttl,
        load_yield_windows = load_yield_windows, get_blocked_until = get_blocked_until,
        grant_in_order = grant_in_order, load_groups = load_groups,
        grant_to_waiters = grant_to_waiters, add_waiter = add_waiter }
    return queue
end
