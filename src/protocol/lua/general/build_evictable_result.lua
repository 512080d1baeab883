-- The result of a request that the server's maxmemory-policy cannot protect.
return function()
    local memory = require("read_text")("INFO", "memory")
    return { NXL_RESULT_EVICTABLE, memory:match("\nmaxmemory_policy:(%S+)") or "" }
end
