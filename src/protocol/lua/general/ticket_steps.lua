-- The steps of a ticket: the processes that are using it through nxl_ticket_hold(). They are a
-- sorted set of step ids, each scored by the end of its lease in epoch milliseconds.
--
-- A ticket that is released while it has a step is only marked as revoked, which stops the step at
-- its next renewal. The record is deleted when the last step ends, or expires with that step's
-- lease.
--
-- The key is not declared, so a client sends no request for the steps while the slot migrates.
-- If the holder index is in use, evicted steps are rebuilt from it.
return function(batch, op)
    local owner_id, record, index = batch.owner_id, batch.record, batch.index
    local call, format = redis.call, string.format
    local extend_ttl = require("extend_ttl")
    local RELEASED = "released" -- a member, if the ticket ends with its steps
    local key = require("derive_key")(op.queue_key, "steps")
    local now_ms = math.floor(batch.get_time_us() / 1000)
    -- The nonce keeps the steps of an earlier ticket, which was deleted, apart.
    local member_prefix = owner_id.get_nonce(op.id) .. " "
    local steps = {}

    local function get_member(step_id)
        return format("%s%.0f", member_prefix, step_id)
    end

    local function get_index_id(step_id)
        return (get_member(step_id):gsub(" ", ":"))
    end

    local function add_member(member, ttl_ms)
        call("ZADD", key, format("%.0f", now_ms + ttl_ms), member)
        extend_ttl(key, ttl_ms)
    end

    -- The time until the last step's lease ends, or nil if there is no step.
    local function get_remaining_ms()
        for _, step in ipairs(index and index.list_holders(key) or {}) do
            if step.ttl_ms > 0 then
                add_member(step.id:gsub(":", " "), step.ttl_ms)
            end
        end
        local members = call("ZRANGEBYSCORE", key, format("(%.0f", now_ms), "+inf", "WITHSCORES")
        for i = #members - 1, 1, -2 do
            if members[i]:sub(1, #member_prefix) == member_prefix then
                return members[i + 1] - now_ms
            end
        end
    end

    -- At maxmemory, the first command lets the second one run.
    function steps.renew_step(step_id)
        call("ZREMRANGEBYSCORE", key, "(0", format("%.0f", now_ms))
        add_member(get_member(step_id), op.ttl_ms)
        if index then
            index.add(key, get_index_id(step_id), op.ttl_ms)
        end
    end

    -- Returns whether the ticket has been released, and this was its last step.
    function steps.end_step(step_id)
        if index then
            index.remove(key, get_index_id(step_id))
        end
        return call("ZREM", key, get_member(step_id)) >= 0 and
            not get_remaining_ms() and call("ZREM", key, member_prefix .. RELEASED) == 1
    end

    -- Returns whether a step is running, in which case the release is left to it.
    function steps.defer_release(stored_id)
        local remaining_ms = get_remaining_ms()
        if not remaining_ms then
            return false
        end
        local revoked_id = owner_id.is_revoked(stored_id) and stored_id or "!" .. stored_id
        record.replace_holder(op.key, stored_id, revoked_id, 1)
        record.set_holder_ttl(op.key, revoked_id, remaining_ms)
        call("ZADD", key, "0", member_prefix .. RELEASED)
        return true
    end

    return steps
end
