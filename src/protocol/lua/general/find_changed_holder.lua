-- The stored id of the caller, if its fence, mode or label may differ from those of op.id.
return function(record, op)
    for id in (op.earlier_ids or ""):gmatch("%Z+") do
        local stored_id = record.find_holder(op.key, id)
        if stored_id then
            return stored_id
        end
    end
    return record.find_holder_by_nonce(op.key, op.id)
end
