-- Executes an extension of the general path.
return function(batch, op)
    -- Clients may have been granted the lock since a recovered hold was valid, so a missing record
    -- is never written. During a restart delay, the record may be from a snapshot that one of them
    -- is about to overwrite.
    if op.flags[NXL_LETTER_RECOVER] then
        local stored_id = batch.record.find_holder(op.key, op.id)
        if stored_id ~= op.id then
            return stored_id and NXL_RESULT_REVOKED or NXL_RESULT_NOT_HELD
        elseif batch.epoch_state ~= NXL_EPOCH_GRANTING then
            return { NXL_RESULT_DELAYED }
        end
    end

    local result = require("extend_record")(batch, op)
    local is_granting = batch.epoch_state == NXL_EPOCH_GRANTING
    if result ~= NXL_RESULT_OK then
        return result
    elseif op.flags[NXL_LETTER_TICKET] and not op.epoch_id and not is_granting then
        -- A caller that has only a ticket's id does not know that the ticket is valid. Its record
        -- may be from a snapshot, so the extension is applied but not confirmed.
        return { NXL_RESULT_DELAYED }
    elseif op.argument then
        -- A step also extends the ticket to the lease that its id carries.
        local ticket_lease_ms = tonumber(op.id:match("%%00" .. "NXL_ATTRIBUTE_LEASE" .. "(%d+)$"))
        batch.record.extend_holder(op.key, op.id, ticket_lease_ms or op.ttl_ms)
        local steps = require("ticket_steps")(batch, op)
        steps.renew_step(op.argument)
    elseif op.flags[NXL_LETTER_RETAIN] and op.queue_key and is_granting and
        not require("has_queue_entries")(batch, op) then
        -- A server at maxmemory may reject the write of the counter.
        local succeeded, fence = pcall(batch.allocate_fences, 1)
        return succeeded and fence or result
    end
    return result
end
