-- Returns the record module for a script other than lock.lua, wrapped if the holder index is in
-- use.
return function(owner_id, get_time_us, epoch_key, queue_key)
    local record = require("record")(owner_id, get_time_us)
    if require("has_index_entries")(epoch_key) then
        local index = require("holder_index")(epoch_key, true, get_time_us)
        record = require("indexed_record")(record, index, owner_id)
        record.queue_key = queue_key
    end
    return record
end
