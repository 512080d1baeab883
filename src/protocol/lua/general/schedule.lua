-- The periods of a periodic `once`.
--
-- A period shorter than NXL_MIN_ANCHORED_PERIOD_MS is a tick that is aligned to 1970. A longer one
-- follows the caller's schedule, whose intervals vary with daylight saving time and the length of a
-- month. It is anchored at its first attempt. The next period opens 11/12 of a period after the
-- anchor, and is anchored a whole period after it at the earliest, so early runs do not add up.
--
-- The anchor is stored as "<period> <anchor>", in milliseconds. Its key is not declared, so it is
-- ignored while the slot migrates (no `queue_key`).
return function(op, period_ms, now_us)
    local MAX_TICK_TOLERANCE_MS = 30000
    local now_ms, open_after_ms = math.floor(now_us / 1000), period_ms * 11 / 12
    local key = op.queue_key and require("derive_key")(op.queue_key, "anchor")
    local schedule = {}

    -- An anchor for another period is ignored, and so is one from before the clock stepped back.
    local function read_anchor_ms()
        local stored_period, anchor = (key and redis.call("GET", key) or ""):match("^(%d+) (%d+)$")
        return tonumber(stored_period) == period_ms and anchor - now_ms < period_ms / 2 and
            tonumber(anchor)
    end

    function schedule.record_attempt()
        local anchor_ms = read_anchor_ms()
        if key and not (anchor_ms and now_ms < anchor_ms + open_after_ms) then
            anchor_ms = math.max(now_ms, anchor_ms and anchor_ms + period_ms or 0)
            -- The second period is for the commit of a run that overruns the first.
            redis.call("SET", key, string.format("%.0f %.0f", period_ms, anchor_ms), "PX",
                string.format("%.0f", anchor_ms + 2 * period_ms - now_ms))
        end
    end

    -- The time until the end of the period in which the lock was granted at `granted_at_ms`. A
    -- grant up to tolerance_ms before a tick belongs to that tick.
    function schedule.get_remainder_ms(granted_at_ms)
        if period_ms >= NXL_MIN_ANCHORED_PERIOD_MS then
            local anchor_ms = read_anchor_ms()
            -- A quorum server that missed the grant has no anchor for it.
            if not anchor_ms or granted_at_ms >= anchor_ms + open_after_ms then
                anchor_ms = granted_at_ms
            end
            return math.ceil(anchor_ms + open_after_ms - now_ms)
        end
        local tolerance_ms = math.min(period_ms / 4, MAX_TICK_TOLERANCE_MS)
        local next_tick = math.floor((granted_at_ms + tolerance_ms) / period_ms) + 1
        return math.ceil(next_tick * period_ms - tolerance_ms - now_us / 1000)
    end

    return schedule
end
