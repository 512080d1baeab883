-- Fairness towards foreign clients. A handoff never leaves the key free, so a busy queue would
-- starve them. The queue therefore alternates between two windows, and keeps its order.
--
--                  it has ended, and the lock is free
--   grant window -------------------------------------> yield window: nxlock grants nothing
--        ^                                                   | it has ended
--        `------------------ the next grant -----------------'
--
-- The state is one entry with score 0 in the queue, "<window> <end time in microseconds>". It
-- exists from when a foreign client is suspected until nxlock has neither holders nor waiters. A
-- foreign holder counts as a yield window that has ended.
return function(record, get_time_us, set_queue_ttl)
    local call, format = redis.call, string.format
    local GRANT_WINDOW, YIELD_WINDOW = "turn", "opening" -- as stored
    local yield_windows = {}

    -- Polling clients are invisible, so a yield window must exceed their longest polling interval.
    -- Clients that are notified need only a round trip.
    local NOTIFIED_WINDOW_US = 50000
    local grant_window_us, yield_window_us = NXL_GRANT_WINDOW_US, NXL_YIELD_WINDOW_US
    if record.has_foreign_waiters then
        grant_window_us, yield_window_us = NOTIFIED_WINDOW_US, NOTIFIED_WINDOW_US
    end

    local function get_window(op)
        local entry = call("ZRANGEBYSCORE", op.queue_key, "0", "0")[1]
        if entry then
            local window, ends_at = entry:match("^(%l+) (%d+)$")
            return window, tonumber(ends_at)
        end
    end

    local function clear_state(op)
        call("ZREMRANGEBYSCORE", op.queue_key, "0", "0")
    end

    local function set_window(op, window, ends_at)
        clear_state(op)
        call("ZADD", op.queue_key, "0", format("%s %.0f", window, ends_at))
        set_queue_ttl(op.queue_key)
    end

    -- Called when a caller that can wait finds `holders` on a name with foreign clients.
    function yield_windows.start_windows(op, holders)
        local now_us = get_time_us()
        if holders.is_foreign and get_window(op) ~= YIELD_WINDOW then
            set_window(op, YIELD_WINDOW, now_us)
        elseif op.flags[NXL_LETTER_YIELD_WINDOWS] and not get_window(op) then
            -- Aligned to the clock, or a queue that often empties would never reach a yield window.
            set_window(op, GRANT_WINDOW, now_us - now_us % grant_window_us + grant_window_us)
        end
    end

    -- Called before each grant to a caller that can wait. Advances the state, and returns the time
    -- until which the grant is blocked, or nil.
    function yield_windows.get_blocked_until(op, holders)
        local window, ends_at = get_window(op)
        local now_us = get_time_us()
        if window and now_us < ends_at then
            return window == YIELD_WINDOW and ends_at or nil
        elseif window ~= YIELD_WINDOW and not (holders and holders.is_foreign) then
            local has_waiters = record.has_foreign_waiters and record.has_foreign_waiters(op.key)
            local may_have_waiters = window and has_waiters == nil
            if (has_waiters or may_have_waiters) and not holders then
                set_window(op, YIELD_WINDOW, now_us + yield_window_us)
                return now_us + yield_window_us
            elseif has_waiters then
                -- The current readers must release first.
                return now_us + yield_window_us
            elseif may_have_waiters and now_us < ends_at + yield_window_us then
                -- Likewise, but for unconfirmed waiters the delay is limited to one window.
                return ends_at + yield_window_us
            end
        end
        if window then
            set_window(op, GRANT_WINDOW, now_us + grant_window_us)
        end
    end

    -- Called when the queue has no waiters.
    function yield_windows.clear_state_if_idle(op)
        if get_window(op) and not (record.get_holders(op.key) or {}).id then
            clear_state(op)
        end
    end

    return yield_windows
end
