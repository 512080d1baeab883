-- Asks the client that retains the record `stored_id` of the lock `key` to release it. The owner id
-- has that client's id, which completes `channel_prefix` to its channel.
--
-- Returns whether a subscriber has received the message, or nil if the record is not retained.
return function(key, stored_id, publish_command, channel_prefix)
    local nonce, client_id = stored_id:match("^!?nx1:%d+:(%x+):" .. "NXL_MODE_EXCLUSIVE" ..
        ":.*%%00" .. "NXL_ATTRIBUTE_RETAINER" .. "(%x+)")
    return client_id and
        (tonumber(redis.pcall(publish_command, channel_prefix .. client_id,
            nonce .. " recall " .. key)) or 0) > 0
end
