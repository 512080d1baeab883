-- Executes a release of the general path, or the end of a ticket's step. With a positive op.ttl_ms
-- the record stays for that long, which implements min_hold_ms.
return function(batch, op)
    local record, queue = batch.record, batch.load_queue()
    local steps =
        (op.argument or op.flags[NXL_LETTER_TICKET]) and require("ticket_steps")(batch, op)
    if op.argument then
        local stored_id = steps.end_step(op.argument) and record.find_holder(op.key, op.id)
        if stored_id then
            record.remove_holder(op.key, stored_id)
            queue.grant_to_waiters(op)
        end
        return NXL_RESULT_OK
    elseif op.flags[NXL_LETTER_GROUP] and op.queue_key then
        queue.load_groups().cancel_group(op)
    end

    local stored_id
    local may_be_queued = op.queue_key and (op.queue_score or op.elapsed_us > 0)
    if not op.flags[NXL_LETTER_MATCH_BY_NONCE] then
        stored_id = record.find_holder(op.key, op.id)
    elseif not (may_be_queued and require("remove_waiter")(batch, op)) then
        stored_id = require("find_changed_holder")(record, op)
    end
    local is_revoked = stored_id and batch.owner_id.is_revoked(stored_id)
    if stored_id and steps and steps.defer_release(stored_id) then
        queue.grant_to_waiters(op, true)
        return is_revoked and not op.flags[NXL_LETTER_RETRY] and NXL_RESULT_REVOKED or NXL_RESULT_OK
    elseif stored_id and op.ttl_ms > 0 and not is_revoked then
        record.set_holder_ttl(op.key, stored_id, op.ttl_ms, op.flags[NXL_LETTER_MIGRATING])
        queue.grant_to_waiters(op, true)
        return NXL_RESULT_OK
    elseif stored_id then
        record.remove_holder(op.key, stored_id, op.flags[NXL_LETTER_MIGRATING])
    end
    queue.grant_to_waiters(op)
    return is_revoked and NXL_RESULT_REVOKED or
        (stored_id or require("was_record_lost")(batch, op)) and NXL_RESULT_OK or
        NXL_RESULT_NOT_HELD
end
