-- Writes the missing record of a hold from another epoch.
--
-- The caller's lease is still valid, so a conflicting record with a lower fence is an ended hold
-- from an old snapshot.
--
-- Outside a restart delay, the request may instead be late, or its hold may have been ended on
-- another Cluster node. Only the client can rule that out (connection/missing_record.h). If it
-- forces the restore, it has come from another primary, and a delay starts for the holders that may
-- follow.
return function(batch, op)
    local owner_id, record = batch.owner_id, batch.record
    if (batch.epoch_state == NXL_EPOCH_GRANTING or batch.epoch_state == NXL_EPOCH_IMPORTING) and
        not op.flags[NXL_LETTER_FORCE_RESTORE] then
        return { NXL_RESULT_MISSING }
    elseif batch.epoch_state == NXL_EPOCH_GRANTING then
        batch.epoch_report =
            require("epoch")(batch.epoch_key, batch.epoch_argument, batch.get_time_us(), true)
        batch.epoch_state = batch.epoch_report[6]
    end
    local holders, mode = record.get_holders(op.key), owner_id.get_mode(op.id)
    if holders and not holders.is_unknown and
        not (holders.mode == mode and owner_id.is_multi_holder(mode)) then
        if holders.is_foreign or holders.is_sampled or
            owner_id.get_fence(holders.id) > owner_id.get_fence(op.id) then
            return NXL_RESULT_NOT_HELD
        end
        record.remove_all_holders(op.key)
    end
    record.add_holder(op.key, op.id, op.ttl_ms)
    return NXL_RESULT_OK
end
