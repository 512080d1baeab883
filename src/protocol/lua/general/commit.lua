-- Replaces the record of a `once` by its done marker. The work is done even if the lease has
-- expired, so a free name gets the marker too.
return function(batch, op)
    local owner_id, record = batch.owner_id, batch.record
    local stored_id = record.find_holder_by_nonce(op.key, op.id)
    if stored_id and owner_id.get_mode(stored_id) == "NXL_MODE_DONE" then
        require("touch_key")(op.key)
        return NXL_RESULT_OK
    elseif not stored_id and record.get_holders(op.key) then
        return NXL_RESULT_NOT_HELD
    end

    -- With a tick, the marker lasts until the end of the period, of length op.ttl_ms, in which the
    -- lock was granted. The fence and the hold time each give an upper bound of the grant time: the
    -- first is too high if the counter is ahead of the clock, the second if the request was late.
    local ttl_ms = op.ttl_ms
    if op.flags[NXL_LETTER_TICK] then
        local now_us = batch.get_time_us()
        local granted_at_us = math.min(owner_id.get_fence(op.id), now_us - op.elapsed_us)
        ttl_ms = require("schedule")(op, op.ttl_ms, now_us).get_remainder_ms(granted_at_us / 1000)
    end
    if stored_id and (ttl_ms <= 0 or require("can_recreate_key")(op)) then
        record.remove_holder(op.key, stored_id)
    end
    if ttl_ms > 0 then
        record.add_holder(op.key, require("replace_mode")(op.id, "NXL_MODE_DONE"), ttl_ms)
    end
    if stored_id then
        return owner_id.is_revoked(stored_id) and NXL_RESULT_REVOKED or NXL_RESULT_OK
    end
    return (op.flags[NXL_LETTER_RETRY] or require("was_record_lost")(batch, op)) and
        NXL_RESULT_OK or NXL_RESULT_NOT_HELD
end
