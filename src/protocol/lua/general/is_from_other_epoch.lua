-- Whether the caller's hold was confirmed under another epoch, whose records may be lost.
return function(batch, op)
    return op.epoch_id and op.epoch_id ~= (batch.epoch_report and batch.epoch_report[4] or
        tonumber(batch.epoch_argument:match("^%S+ %S+ (%d+)")) or op.epoch_id)
end
