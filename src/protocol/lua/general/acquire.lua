-- Executes an acquire of the general path.
return function(batch, op)
    if batch.acquire_error then
        error(batch.acquire_error, 0)
    elseif batch.is_evictable_cluster or
        op.flags[NXL_LETTER_DURABLE] and batch.index_mode == NXL_INDEX_EVICTABLE then
        return require("build_evictable_result")()
    elseif batch.epoch_state ~= NXL_EPOCH_GRANTING then
        return { NXL_RESULT_DELAYED }
    end
    local owner_id, record, queue = batch.owner_id, batch.record, batch.load_queue()
    if op.flags[NXL_LETTER_GROUP] then
        return queue.load_groups().acquire_group(op)
    end

    -- A retry finds its queue entry, or else a grant whose reply was lost or whose lease is
    -- provisional, which it extends in full.
    local is_retry, may_enqueue = op.flags[NXL_LETTER_RETRY], op.flags[NXL_LETTER_ENQUEUE]
    local queue_score = is_retry and require("remove_waiter")(batch, op)
    local stored_id = is_retry and not queue_score and record.find_holder_by_nonce(op.key, op.id)
    if stored_id and owner_id.is_revoked(stored_id) then
        record.remove_holder(op.key, stored_id)
    elseif stored_id then
        record.extend_holder(op.key, stored_id, op.ttl_ms)
        return { NXL_RESULT_GRANTED, owner_id.get_fence(stored_id), 0 }
    end
    -- Adding the batch index keeps the waiters of one batch in order.
    queue_score = queue_score or op.queue_score or batch.get_time_us() - op.elapsed_us + op.index

    if op.flags[NXL_LETTER_SET_MISSING_TTL] and (record.get_holders(op.key) or {}).is_foreign then
        require("set_missing_ttl")(op.key, op.ttl_ms)
    end
    local waiter_ahead, _, blocked_until = queue.grant_in_order(op, queue_score)
    if waiter_ahead and waiter_ahead.group_entry then
        queue.load_groups().defer_queue(op)
        queue.groups.serve_deferred_queues(queue_score, op)
        waiter_ahead, _, blocked_until = queue.grant_in_order(op, queue_score)
    end
    local mode, holders = owner_id.get_mode(op.id), record.get_holders(op.key)
    if mode == "NXL_MODE_ONCE" then
        local marker_ttl_ms =
            require("restore_marker")(batch, op, holders or waiter_ahead, batch.index)
        if marker_ttl_ms then
            return -1 - marker_ttl_ms
        end
    elseif holders and holders.mode == "NXL_MODE_DONE" and
        require("displace_marker")(batch, op, holders) then
        holders = nil
    end

    local is_admitted = not waiter_ahead and owner_id.is_admitted(holders, op.id)
    if may_enqueue and holders and (holders.is_foreign or op.flags[NXL_LETTER_YIELD_WINDOWS]) then
        queue.load_yield_windows(op).start_windows(op, holders)
    end
    if is_admitted and may_enqueue then
        blocked_until = queue.get_blocked_until(op, holders)
    end
    if is_admitted and not blocked_until then
        if op.argument then
            require("schedule")(op, op.argument, batch.get_time_us()).record_attempt()
        end
        local _, fence, reserved_fence_count =
            require("grant_lock")(batch, op.key, op.id, op.ttl_ms, op.reserved_fence_count)
        if is_retry and owner_id.is_multi_holder(mode) then
            queue.grant_to_waiters(op)
        end
        return { NXL_RESULT_GRANTED, fence, reserved_fence_count }
    end

    local holder_id = holders and holders.id
    local is_conflict = holder_id and holders.mode and not owner_id.is_same_kind(holders.mode, mode)
    if not is_conflict and holders and holders.mode == "NXL_MODE_DONE" then
        return -1 - math.max(record.get_ttl_ms(op.key, holders, mode), 0)
    elseif not is_conflict and may_enqueue then
        -- Behind one address, the caller may have subscribed on another server. Every handoff would
        -- then skip it.
        if is_retry and op.flags[NXL_LETTER_SUBSCRIBED] then
            op.lacks_subscription =
                require("is_disconnected")(require("parse_subscription")(batch.header))
        end
        queue.add_waiter(op, queue_score)
    elseif not is_conflict and is_retry then
        -- The caller has left the queue, where it may have blocked readers.
        queue.grant_to_waiters(op)
    end
    if holder_id and owner_id.is_retained(holder_id) then
        require("recall_holder")(batch, op, holder_id)
    end
    if is_conflict then
        return { NXL_RESULT_CONFLICT, holder_id }
    end

    -- On a name with foreign clients the first waiter polls even behind an nxlock holder, since any
    -- of them can release a ticket by its id without a notification.
    local needs_polling = not holders or holders.is_foreign or
        op.flags[NXL_LETTER_YIELD_WINDOWS] and not waiter_ahead
    local ttl_ms = blocked_until and math.ceil((blocked_until - batch.get_time_us()) / 1000) or
        record.get_ttl_ms(op.key, holders, mode)
    return { NXL_RESULT_BUSY, ttl_ms, may_enqueue and queue_score or 0,
        not holders and "-" or holders.is_foreign and "" or holder_id, needs_polling and 1 or 0,
        op.lacks_subscription and 1 or nil }
end
