-- Lists the holders and waiters of several locks. Read-only.
--
--   KEYS  the lock keys; on a Cluster, only the first
--   ARGV  the maximum number of holders, and of waiters, to list for each lock; all queue keys; and
--         the lock keys that are not in KEYS; and optionally a cursor
--
-- A node lets a script read undeclared keys of any slot that it serves. There the queue keys are
-- not declared, or the script could not run while the slot migrates. A queue that has already moved
-- to the other node counts as empty.
--
-- The reply is the server's time in microseconds followed by each lock as describe_lock.lua encodes
-- it, or 0 if this node cannot read an undeclared lock key.
--
-- A maximum above PAGE_SIZE requires a single lock. The reply then has one page, followed by the
-- cursor for the next call or "". Only the first page has the total counts.
local epoch_key = require("command_context")()
local keys, args = KEYS, ARGV
local PAGE_SIZE = 400
local cursor = (#keys + #args) % 2 == 0 and table.remove(args)
local max_count, lock_count = tonumber(args[1]), (#keys + #args - 1) / 2
local MIN_READ_COUNT = 128 -- The oldest holders are selected from at least this many.
local read_count = math.max(max_count, MIN_READ_COUNT)
local time = redis.call("TIME")
local now_us = time[1] * 1000000 + time[2]

local function get_time_us()
    return now_us
end

local function any_key_exists(...)
    return (tonumber(redis.pcall("EXISTS", ...)) or 0) > 0
end

local owner_id = require("owner_id")
local record = require("record")(owner_id, get_time_us)
local describe_lock = require("describe_lock")

-- A lock whose record was evicted is still held.
local function list_indexed_holders(key, queue_key)
    local holders = {}
    if require("has_index_entries")(epoch_key) then
        local index = require("holder_index")(epoch_key, false, get_time_us)
        local page = index.list_holders(key, queue_key)
        for _, holder in ipairs(page) do
            holders[#holders + 1] = holder.ttl_ms > 0 and holder or nil
        end
        holders.omitted_count = holders[1] and page.omitted_count
    end
    return holders
end

local function list_holders(index)
    if keys[index] then
        local holders = record.list_holders(keys[index], read_count)
        return holders[1] and holders or list_indexed_holders(keys[index], args[index + 1])
    end
    local succeeded, holders =
        pcall(record.list_holders, args[lock_count + 1 + index - #keys], read_count)
    return succeeded and holders
end

-- Most locks have no queue, but one EXISTS cannot span several slots.
local may_have_queues = lock_count > #keys or any_key_exists(unpack(args, 2))
local reply, no_waiters = { now_us }, {}

local function list_waiters(queue_key, count, after_score)
    if not (may_have_queues and any_key_exists(queue_key)) then
        return no_waiters
    end
    return require("list_waiters")(owner_id, now_us, queue_key, count, after_score)
end

-- A cursor is "<holder cursor> <holders listed> <queue score> <queue entries read>", with "-" for
-- the cursor or the score of a list that is complete.
local function describe_page(holder_cursor, holder_count, after_score, entry_count)
    local holders, next_holder_cursor = {}, nil
    if holder_cursor ~= "-" then
        holders, next_holder_cursor = record.scan_holders(keys[1], holder_cursor, PAGE_SIZE)
    end
    if not (cursor or holders[1] or next_holder_cursor) then
        holders = list_indexed_holders(keys[1], args[2])
    end
    while holder_count + #holders > max_count do
        holders.omitted_count = (holders.omitted_count or 0) +
            owner_id.get_weight(table.remove(holders).id)
    end
    local waiters =
        after_score ~= "-" and list_waiters(args[2], PAGE_SIZE, after_score) or no_waiters
    holder_count, entry_count = holder_count + #holders, entry_count + PAGE_SIZE
    holder_cursor = holder_count < max_count and next_holder_cursor
    after_score = entry_count < max_count and waiters.last_score
    return { now_us, describe_lock(owner_id, holders, waiters, max_count),
        (holder_cursor or after_score) and string.format("%s %d %s %d", holder_cursor or "-",
            holder_count, after_score or "-", entry_count) or "" }
end

if max_count > PAGE_SIZE then
    return describe_page((cursor or "0 0 0 0"):match("^(%S+) (%d+) (%S+) (%d+)$"))
end
for i = 1, lock_count do
    local waiters = list_waiters(args[i + 1], read_count)
    local holders = list_holders(i)
    if not holders then
        return 0
    end
    reply[i + 1] = describe_lock(owner_id, holders, waiters, max_count)
end
return reply
