-- Whether the record of a valid hold may be missing without another having been granted.
return function(batch, op)
    return batch.epoch_state ~= NXL_EPOCH_GRANTING and require("is_from_other_epoch")(batch, op)
end
