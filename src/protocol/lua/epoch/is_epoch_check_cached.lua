-- The full epoch check costs several times a grant, so epoch.lua caches its success for a moment:
-- as a member of the epoch record's set that names this process and the client's argument, scored
-- by time. A restart, a failover or a flush loses or invalidates that member.
return function(record_key, epoch_argument, now_us)
    local checked_at = redis.pcall("ZSCORE", record_key, tostring(redis.call) .. epoch_argument)
    local age_us = checked_at and not checked_at.err and now_us - checked_at
    return age_us and age_us < NXL_EPOCH_CACHE_US and age_us > -NXL_EPOCH_CACHE_US
end
