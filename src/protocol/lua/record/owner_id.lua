-- Owner ids: nx1:<fence>:<nonce>:<mode>:..., with the prefix "!" once revoked. owner_id.h has
-- the full format. The NXL_*_OFFSET constants are zero-based, and Lua's indexes are one-based.
local mode_cache = {}

local function is_revoked(id)
    local EXCLAMATION_MARK = 33
    return id:byte() == EXCLAMATION_MARK
end

-- The mode letter, followed by the permit count for a semaphore; nil if `id` is foreign.
local function get_mode(id)
    local mode = mode_cache[id]
    if not mode then
        local start = is_revoked(id) and 2 or 1
        mode = id:find("^nx1:", start) and id:match("^:(%l%d*):", start + (NXL_MODE_OFFSET - 1))
        mode_cache[id] = mode
    end
    return mode
end

-- The number of permits that `id` takes.
local function get_weight(id)
    local offset = id:find("+", NXL_MODE_OFFSET, true)
    return offset and tonumber(id:match("^%d+", offset + 1)) or 1
end

local function get_nonce(id)
    local offset = is_revoked(id) and NXL_NONCE_OFFSET + 1 or NXL_NONCE_OFFSET
    return id:sub(offset + 1, offset + NXL_NONCE_LENGTH)
end

local function get_fence(id)
    return tonumber(id:match("^!?nx1:(%d+):"))
end

-- Formats the fence in two halves: %d overflows on a 32-bit server, and %.0f is slower.
local function with_fence(id, fence)
    local low_digits = fence % 1e8
    local fenced_id = string.format("nx1:%08d%08d", (fence - low_digits) / 1e8, low_digits) ..
        id:sub(NXL_FENCE_OFFSET + NXL_FENCE_DIGITS + 1)
    mode_cache[fenced_id] = mode_cache[id]
    return fenced_id
end

-- Whether the client of `id` keeps the record after a release, until it is recalled.
local function is_retained(id)
    return id:find("%00" .. "NXL_ATTRIBUTE_RETAINER", NXL_MODE_OFFSET, true)
end

-- Whether a lock can have several holders in `mode`.
local function is_multi_holder(mode)
    return mode == "NXL_MODE_SHARED" or mode:byte() == NXL_MODE_PERMIT
end

-- Whether the two modes belong to the same kind of lock, and so may be used on one name.
local function is_same_kind(mode, other_mode)
    if mode:byte() == other_mode:byte() then
        return true
    end
    local kinds = { ["NXL_MODE_SHARED"] = "NXL_MODE_EXCLUSIVE",
        ["NXL_MODE_DONE"] = "NXL_MODE_ONCE" }
    return (kinds[mode] or mode) == (kinds[other_mode] or other_mode)
end

-- Whether a lock with `holders` (see record.get_holders) admits another with `mode` and `weight`.
-- This rule is the only difference between the kinds of lock. Holders with different numbers of
-- permits never overlap, so the limit of each one holds.
local function admits_mode(holders, mode, weight)
    return holders.mode == mode and
        (mode == "NXL_MODE_SHARED" or holders.count + weight <= (tonumber(mode:sub(2)) or 1))
end

-- `holders` may be nil.
local function is_admitted(holders, id)
    return not holders or admits_mode(holders, get_mode(id), get_weight(id))
end

return { is_revoked = is_revoked, get_mode = get_mode, get_weight = get_weight,
    get_nonce = get_nonce, get_fence = get_fence, with_fence = with_fence,
    is_retained = is_retained, is_multi_holder = is_multi_holder, is_same_kind = is_same_kind,
    admits_mode = admits_mode, is_admitted = is_admitted }
