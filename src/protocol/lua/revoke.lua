-- Ends the selected holds of a lock, either all of them or none. It grants to no waiter. A lock
-- with more than NXL_HOLDER_PAGE_SIZE holders takes one call for each page.
--
--   KEYS  the lock key
--   ARGV  the maximum number of holders to list; the action: "mark" (as revoked), "delete", or a
--         TTL in milliseconds; "1" if the key has no prefix, and so may be application data; the
--         queue key; the owner id to select, or "" for all holders; and optionally a cursor
--
-- The reply is the server's time in microseconds, the selected holders as describe_lock.lua encodes
-- them, an NXL_REVOKE_* code, and the cursor for the next call or "".
local epoch_key = require("command_context")()
local key, max_count, action = KEYS[1], tonumber(ARGV[1]), ARGV[2]
local is_unprefixed, queue_key = ARGV[3] == "1", ARGV[4]
local selected_id, cursor = ARGV[5] ~= "" and ARGV[5], ARGV[6] or "0"
local time = redis.call("TIME")
local now_us = time[1] * 1000000 + time[2]

-- While the slot migrates, the holder index may be on the other node, where it would keep the
-- holders unchanged. A command with a missing key of such a slot fails with one of these errors.
-- The index is in use if the server evicts, and for a while after that.
local probe = redis.pcall("EXISTS", key, epoch_key)
if type(probe) == "table" and (probe.err:find("non local") or probe.err:find("rehashing")) then
    local copy = require("epoch_record").read_copies(nil, epoch_key:match("^%Z*"))[1]
    if copy and copy.fields and (copy.fields.draining_until or 0) > now_us or
        require("get_eviction_policy")(require("read_text")("INFO", "memory")) then
        return { err = "TRYAGAIN the holder index of a migrating slot is not on this node" }
    end
end

local owner_id = require("owner_id")
local record = require("open_record")(owner_id, function()
    return now_us
end, epoch_key, queue_key)

-- Matches by nonce, since each server of a quorum may have stored a different fence.
local function is_selected(holder)
    return not selected_id or holder.id == selected_id or
        not holder.is_foreign and owner_id.get_nonce(holder.id) == owner_id.get_nonce(selected_id)
end

local holders, next_cursor = record.scan_holders(key, cursor, NXL_HOLDER_PAGE_SIZE)
local selected = { omitted_count = not selected_id and holders.omitted_count or nil }
for _, holder in ipairs(holders) do
    if is_selected(holder) then
        selected[#selected + 1] = holder
    end
end
local has_selected_all = cursor == "0" and not next_cursor and #selected == #holders

-- An exact owner id needs no scan.
if selected_id and next_cursor and not selected[1] and owner_id.get_mode(selected_id) then
    local stored_id = record.find_holder(key, selected_id)
    selected[1] = stored_id and
        { id = stored_id, ttl_ms = record.get_holder_ttl_ms(key, stored_id) }
end

-- Only the ids of nxlock and Redisson prove that a key is a lock. Any string may be one, so the
-- caller must give its whole value; `holder.id` may be truncated.
local function may_be_data(holder)
    local REDISSON_ID = "^%x+%-%x+%-%x+%-%x+%-%x+:%-?%d+$"
    if not holder.is_foreign then
        return false
    end
    local length = tonumber(redis.pcall("STRLEN", key))
    if not length then
        return not holder.id:find(REDISSON_ID)
    end
    return holder.id == "" or
        action ~= "mark" and (holder.id ~= selected_id or length ~= #holder.id)
end

-- The reason why the action does not apply to `holder`, or false.
local function get_rejection(holder)
    if is_unprefixed and may_be_data(holder) then
        return NXL_REVOKE_IS_DATA
    elseif action == "delete" then
        return holder.is_foreign and selected_id and not has_selected_all and
            NXL_REVOKE_HAS_OTHER_HOLDERS
    elseif action ~= "mark" then
        return holder.ttl_ms >= 0 and NXL_REVOKE_EXPIRES
    end
    return holder.is_foreign and NXL_REVOKE_IS_FOREIGN or
        owner_id.get_mode(holder.id) == "NXL_MODE_DONE" and NXL_REVOKE_IS_DONE_MARKER or
        holder.ttl_ms < 0 and NXL_REVOKE_NEVER_EXPIRES
end

local function apply_action()
    if action == "delete" and has_selected_all then
        record.remove_all_holders(key)
    elseif tonumber(action) then
        redis.call("PEXPIRE", key, action)
    else
        for _, holder in ipairs(selected) do
            if action == "delete" then
                record.remove_holder(key, holder.id)
            elseif not owner_id.is_revoked(holder.id) then
                -- With a minimum of 1 ms, the holder keeps its TTL.
                record.replace_holder(key, holder.id, "!" .. holder.id, 1)
            end
        end
    end
end

local rejection
for _, holder in ipairs(selected) do
    rejection = rejection or get_rejection(holder)
end
if selected[1] and not rejection then
    apply_action()
    -- Otherwise a client that retains the record would use it until its next renewal. The epoch key
    -- has the hash tag of the channels, which are sharded on some Clusters.
    local recall, channel_prefix = require("recall"), epoch_key:gsub("%z(%b{}).*", "%1wake:")
    if recall(key, selected[1].id, "PUBLISH", channel_prefix) == false then
        recall(key, selected[1].id, "SPUBLISH", channel_prefix)
    end
end
local is_finished = rejection or selected[1] and (selected_id or tonumber(action))
local describe_lock = require("describe_lock")
return { now_us, describe_lock(owner_id, selected, {}, max_count), rejection or NXL_REVOKE_DONE,
    not is_finished and next_cursor or "" }
