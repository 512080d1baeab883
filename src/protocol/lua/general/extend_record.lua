-- Extends, rewrites, repairs or restores the caller's record. Returns the result.
return function(batch, op)
    local owner_id, record = batch.owner_id, batch.record
    local is_rewrite, is_repair = op.flags[NXL_LETTER_REWRITE], op.flags[NXL_LETTER_REPAIR]
    if batch.epoch_state == NXL_EPOCH_SUSPECT then
        return { NXL_RESULT_DELAYED }
    elseif batch.index_mode == NXL_INDEX_EVICTABLE and op.flags[NXL_LETTER_DURABLE] then
        return require("build_evictable_result")()
    end
    -- A quorum's fence may come from a server whose clock is ahead of this one's.
    if is_rewrite and is_repair and op.queue_key then
        local highest_fence = owner_id.get_fence(op.id) + op.reserved_fence_count
        batch.allocate_fences(math.max(highest_fence - batch.allocate_fences(0), 0))
        if batch.index then
            batch.index.raise_quorum_fence(highest_fence)
        end
    end
    local stored_id = record.find_holder(op.key, op.id)
    local is_restore = not stored_id and require("is_from_other_epoch")(batch, op)
    local may_be_downgraded = is_restore and owner_id.get_mode(op.id) == "NXL_MODE_EXCLUSIVE"
    if not stored_id and (is_rewrite or is_repair or may_be_downgraded) then
        local matching_id = require("find_changed_holder")(record, op)
        if matching_id and owner_id.get_mode(matching_id) == "NXL_MODE_SHARED" and
            owner_id.get_mode(op.id) == "NXL_MODE_EXCLUSIVE" then
            -- The request predates a downgrade, and would evict the other readers.
            return NXL_RESULT_NOT_HELD
        end
        stored_id = (is_rewrite or is_repair) and matching_id
    end
    if not stored_id and is_restore then
        return require("restore_record")(batch, op)
    elseif not stored_id then
        if is_repair and owner_id.is_admitted(record.get_holders(op.key), op.id) then
            record.add_holder(op.key, op.id, op.ttl_ms)
        end
        return NXL_RESULT_NOT_HELD
    elseif owner_id.is_revoked(stored_id) then
        return NXL_RESULT_REVOKED
    elseif stored_id == op.id or not require("can_recreate_key")(op) then
        record.extend_holder(op.key, stored_id, op.ttl_ms)
        if op.flags[NXL_LETTER_FORCE_WRITE] then
            require("touch_key")(op.key)
        end
        return stored_id == op.id and NXL_RESULT_OK or NXL_RESULT_REWRITE_DEFERRED
    end
    record.replace_holder(op.key, stored_id, op.id, op.ttl_ms)
    if owner_id.get_mode(stored_id) ~= owner_id.get_mode(op.id) then
        batch.load_queue().grant_to_waiters(op)
    end
    return NXL_RESULT_OK
end
