-- Grants the names of a multi-lock, a group, all at once or not at all.
--
-- A waiting group holds nothing, and has one entry, in the queue of a name that is busy. When that
-- entry could be granted, the script checks the other names. It grants them all, or moves the entry
-- with its queue score to a name that is still busy. The entry is that of a plain waiter for its
-- name, so version 0.1 grants just that name.
--
-- Whenever this module cannot serve a group, the client falls back to acquiring the names
-- separately: its acquire gets BUSY with a queue score of 0, and it rolls back every name.
--
-- The group key, "<move count> <index of the name with the entry> <names>", exists while the group
-- waits. `names` is "<hash tag><name>\0" for each. The nonces of a group's owner ids differ only in
-- their last byte, which counts up from name to name. So do the fences.
--
-- The keys of the other names and the group key are not declared. A server may reject access to
-- them, which causes the fallback.
return function(batch)
    local call, format = redis.call, string.format
    local queue, owner_id, record = batch.queue, batch.owner_id, batch.record
    local epoch_key, grant_in_order = batch.epoch_key, queue.grant_in_order
    local groups = {}

    -- Later arrivals can overtake a group that moves. The fallback ends that, by keeping names.
    local MAX_MOVE_COUNT = 16
    local COMMON_NONCE_END = NXL_NONCE_OFFSET + NXL_NONCE_LENGTH - 2
    local FALLBACK_RESULT = { NXL_RESULT_BUSY, 0, 0, "-", 0 }
    local key_prefix, auxiliary_prefix = epoch_key:match("^(%Z*)"), epoch_key:match("^%Z*%z{%d+}")

    -- How many more names this batch checks for queued groups. Their next requests continue.
    local remaining_check_count = 256

    -- The operations whose queue may have a waiter to serve, as a list and by queue key. The
    -- `min_score` of each is a lower bound of that waiter's queue score.
    local pending, pending_by_key = {}, {}

    local function get_group_key(id)
        return auxiliary_prefix .. "group:" .. id:sub(NXL_NONCE_OFFSET + 1, COMMON_NONCE_END)
    end

    -- Returns an operation for each of `names`. `id` is the owner id for the name at `id_index`.
    local function list_members(op, names, id, id_index)
        id = owner_id.with_fence(id, 0)
        local head, tail = id:sub(1, COMMON_NONCE_END), id:sub(COMMON_NONCE_END + 3)
        local last_byte = tonumber(id:sub(COMMON_NONCE_END + 1, COMMON_NONCE_END + 2), 16)
        local members = {}
        for tag, name in names:gmatch("({%d+})(%Z+)%z") do
            local index = #members + 1
            local queue_key = key_prefix .. "\0" .. tag .. "queue:" .. name
            queue.is_modified[queue_key] = true
            members[index] = { index = index, key = key_prefix .. name, queue_key = queue_key,
                id = head .. format("%02x", (last_byte + index - id_index) % 256) .. tail,
                flags = op.flags, ttl_ms = op.ttl_ms, queue_score = op.queue_score,
                reserved_fence_count = 0 }
        end
        return members
    end

    -- An indexed record needs the queue key of the lock that it accesses.
    local function select_lock(op)
        record.queue_key = op.queue_key
        return op
    end

    -- Postpones serving op's queue until the batch has released all that it will.
    function groups.defer_queue(op, is_ttl_shortened)
        local pending_op = pending_by_key[op.queue_key]
        if not pending_op then
            pending_op = op
            pending[#pending + 1], pending_by_key[op.queue_key] = op, op
        end
        pending_op.min_score = 0
        pending_op.is_ttl_shortened = pending_op.is_ttl_shortened or is_ttl_shortened
    end

    -- Returns the first member from `first_index`, cyclically, that cannot be granted at
    -- `queue_score`; its holders; and whether it needs the fallback. Returns nil if there is none.
    local function find_blocker(members, queue_score, first_index)
        for offset = 0, #members - 1 do
            local member = select_lock(members[(first_index - 1 + offset) % #members + 1])
            local waiter_ahead = grant_in_order(member, queue_score - 1)
            if waiter_ahead and waiter_ahead.group_entry then
                groups.defer_queue(member)
            end
            local holders = record.get_holders(member.key)
            local needs_fallback = not member.has_no_window or holders and (holders.is_foreign or
                holders.is_unknown or
                not owner_id.is_same_kind(holders.mode, owner_id.get_mode(member.id)))
            if needs_fallback or waiter_ahead or not owner_id.is_admitted(holders, member.id) then
                return member, holders, needs_fallback
            end
        end
    end

    -- Returns what grant_lock.lua does for the first member.
    local function grant_members(members, ttl_ms)
        local grant_lock = require("grant_lock")
        local id, fence = grant_lock(batch, select_lock(members[1]).key, members[1].id, ttl_ms, 0)
        for i = 2, #members do
            grant_lock(batch, select_lock(members[i]).key, members[i].id, ttl_ms, 0)
        end
        return id, fence, 0
    end

    local function recall_if_retained(op, holders, waiter)
        if holders and holders.id and owner_id.is_retained(holders.id) then
            require("recall_holder")(batch, op, holders.id, waiter)
        end
    end

    local function parse_state(state)
        local move_count, index, names = state:match("^(%d+) (%d+) (.*)$")
        return tonumber(move_count), tonumber(index), names
    end

    local function store_state(group_key, move_count, member, names)
        call("SET", group_key, format("%d %d ", move_count, member.index) .. names, "PX",
            "NXL_QUEUE_ENTRY_TTL_MS")
    end

    -- Grants or moves the group of `waiter`, whose entry has been removed from op's queue. Returns
    -- false if it needs the fallback.
    local function grant_or_move(op, waiter, queue_score)
        local group_key = get_group_key(waiter.id)
        -- A node that imports the slot cannot tell a free name from one that is still to move.
        local state = not op.flags[NXL_LETTER_MIGRATING] and call("GET", group_key)
        if not state then
            return false
        end
        local move_count, index, names = parse_state(state)
        local members = list_members(op, names, waiter.id, index)
        remaining_check_count = remaining_check_count - #members
        if members[index].key ~= op.key then
            return false
        end
        local blocker, holders, needs_fallback = find_blocker(members, queue_score, 1)
        if not blocker then
            call("DEL", group_key)
            local hand_off = require("hand_off")
            hand_off(batch, op.key, waiter, function(_, _, _, lease_ms)
                return grant_members(members, lease_ms)
            end)
            return true
        elseif needs_fallback or move_count >= MAX_MOVE_COUNT then
            return false
        end
        store_state(group_key, move_count + 1, blocker, names)
        queue.add_waiter(blocker, queue_score, (waiter.group_entry:gsub(
            owner_id.get_nonce(waiter.id), owner_id.get_nonce(blocker.id), 1)))
        recall_if_retained(blocker, holders, waiter)
        return true
    end

    local function serve_group(op, waiter, queue_score)
        remaining_check_count = remaining_check_count - 1
        call("ZREM", op.queue_key, waiter.group_entry)
        if not require("is_disconnected")(waiter) then
            local succeeded, is_served = pcall(grant_or_move, op, waiter, queue_score)
            if not (succeeded and is_served) then
                require("wake_waiter")(waiter, owner_id)
            end
        end
    end

    local function find_oldest_pending(max_score)
        local oldest
        for _, op in ipairs(pending) do
            if op.min_score <= max_score and (not oldest or op.min_score < oldest.min_score) then
                oldest = op
            end
        end
        return oldest
    end

    -- Serves the waiters of all deferred queues with a score up to `max_score`, in that order.
    -- `current_op` is the operation that is executing, if any.
    function groups.serve_deferred_queues(max_score, current_op)
        local op = find_oldest_pending(max_score)
        while op and remaining_check_count > 0 do
            local waiter = grant_in_order(select_lock(op), max_score)
            local score = waiter and waiter.group_entry and
                tonumber(call("ZSCORE", op.queue_key, waiter.group_entry))
            if score and score <= op.min_score then
                serve_group(op, waiter, score)
            else
                op.min_score = score or max_score + 1
            end
            op = find_oldest_pending(max_score)
        end
        record.queue_key = current_op and current_op.queue_key
    end

    -- Called after the batch's last operation.
    function groups.finish_batch()
        groups.serve_deferred_queues(NXL_TICKET_MARKER_SCORE - 1)
        for _, op in ipairs(pending) do
            queue.grant_to_waiters(select_lock(op), op.is_ttl_shortened, true)
        end
    end

    -- Finds a grant whose reply was lost or whose lease is provisional, and extends it in full.
    -- Returns nil if no member holds its lock.
    local function recover_grant(members, ttl_ms)
        local stored_ids, found_count, is_revoked = {}, 0, false
        for i, member in ipairs(members) do
            stored_ids[i] = record.find_holder_by_nonce(select_lock(member).key, member.id)
            if stored_ids[i] then
                found_count = found_count + 1
                is_revoked = is_revoked or owner_id.is_revoked(stored_ids[i])
            end
        end
        if found_count < #members or is_revoked then
            return found_count > 0 and FALLBACK_RESULT or nil
        end
        local fence = owner_id.get_fence(stored_ids[1])
        for i, member in ipairs(members) do
            if owner_id.get_fence(stored_ids[i]) ~= fence + i - 1 then
                return FALLBACK_RESULT
            end
            record.extend_holder(select_lock(member).key, stored_ids[i], ttl_ms)
        end
        return { NXL_RESULT_GRANTED, fence, 0 }
    end

    -- Executes the acquire of op.group_names. `op` has the key and the id of the first name.
    function groups.acquire_group(op)
        local group_key = get_group_key(op.id)
        local state = redis.pcall("GET", group_key)
        if type(state) == "table" or op.flags[NXL_LETTER_MIGRATING] then
            return FALLBACK_RESULT
        end
        local members = list_members(op, op.group_names, op.id, 1)
        local move_count, index, queue_score = 0, nil, nil
        if state then
            move_count, index = parse_state(state)
            queue_score = require("remove_waiter")(batch, members[index])
            if not queue_score then
                return FALLBACK_RESULT
            end
        elseif op.flags[NXL_LETTER_RETRY] then
            local result = recover_grant(members, op.ttl_ms)
            if result or op.queue_score then
                return result or FALLBACK_RESULT
            end
        end
        queue_score = queue_score or batch.get_time_us() - op.elapsed_us + op.index

        groups.serve_deferred_queues(queue_score - 1, op)
        local blocker, holders, needs_fallback = find_blocker(members, queue_score, index or 1)
        if index and blocker ~= members[index] then
            move_count = move_count + 1
            groups.defer_queue(members[index])
        end
        if not blocker then
            if state then
                call("DEL", group_key)
            end
            local _, fence = grant_members(members, op.ttl_ms)
            return { NXL_RESULT_GRANTED, fence, 0 }
        elseif needs_fallback or move_count > MAX_MOVE_COUNT then
            return FALLBACK_RESULT
        end
        store_state(group_key, move_count, blocker, op.group_names)
        queue.add_waiter(blocker, queue_score)
        recall_if_retained(blocker, holders)
        local mode = owner_id.get_mode(op.id)
        return { NXL_RESULT_BUSY, holders and record.get_ttl_ms(blocker.key, holders, mode) or 0,
            queue_score, holders and holders.id or "-", 0 }
    end

    -- Called in the rollback of each name. From the first on, the group is not granted or moved.
    function groups.cancel_group(op)
        redis.pcall("DEL", get_group_key(op.id))
    end

    return groups
end
