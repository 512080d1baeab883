-- Serves a scattered batch: plain exclusive acquires in distinct slots of a Cluster node, with the
-- same request string and duration. KEYS are those of the first acquire alone, and ARGV is
--
--   "<NXL_UNIFORM_SCATTERED><request string> <header>", the duration, the epoch argument, and for
--   each acquire its lock key, its queue key and its owner id without version and fence
--
-- It grants a lock only if that has no holder or waiter, and its slot has no watermark or index.
-- The node rejects an undeclared key of a slot that it does not serve, or a missing one of a slot
-- that is migrating. Each result is a fence, or NXL_RESULT_NOT_HELD for an acquire that has had no
-- effect and must be repeated in its slot. If they are all equal, it returns that one result.
return function(may_grant, now_us)
    if not may_grant then
        return NXL_RESULT_NOT_HELD
    end
    local args, try_call, advance_counter = ARGV, redis.pcall, require("advance_counter")
    local prefix_length = #KEYS[4] - #"fence"
    local watermark_name, index_name =
        KEYS[3]:sub(prefix_length + 1), KEYS[5]:sub(prefix_length + 1)
    local fence = string.format("%.0f", now_us)
    local results, has_granted_all = {}, true
    for i = 4, #args, 3 do
        local key, queue_key = args[i], args[i + 1]
        local prefix = queue_key:sub(1, prefix_length)
        local is_granted =
            try_call("EXISTS", key, queue_key, prefix .. watermark_name, prefix .. index_name) == 0
            and advance_counter(prefix .. "fence", fence, true) and
            try_call("SET", key, "nx1:" .. fence .. args[i + 2], "PX", args[2]).ok
        results[#results + 1] = is_granted and now_us or NXL_RESULT_NOT_HELD
        has_granted_all = has_granted_all and is_granted
    end
    return has_granted_all and now_us or results
end
