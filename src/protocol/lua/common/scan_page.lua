-- One page of ZSCAN or HSCAN: the flat list of pairs, and the next cursor unless the scan is
-- complete. The ACL of version 0.1 has neither command; then the command `...` reads all pairs.
return function(command, key, cursor, page_size, ...)
    local reply = redis.pcall(command, key, cursor, "COUNT", string.format("%d", page_size))
    if reply.err then
        return redis.call(...)
    end
    return reply[2], reply[1] ~= "0" and reply[1] or nil
end
