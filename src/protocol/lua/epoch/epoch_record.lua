-- Stores the epoch record: "name=value" fields, as the member with the score +inf of a sorted set
-- without a TTL. docs/storage.md lists the fields and the other members of that set.
local epoch_record = {}
local TEXT_FIELDS = { "run_id", "replication_id", "process_id", "slots", "peers",
    "verified_slots", "import_slots" }
local IS_TEXT_FIELD = { run_id = true, replication_id = true, process_id = true, slots = true,
    peers = true, verified_slots = true, import_slots = true }
local NUMBER_FIELDS = { "id", "checked_at", "delay_us", "delay_until", "window_until",
    "needs_replicas", "replica_count", "suspect_until", "term", "index_mode", "wait_us",
    "wait_seen_at", "max_wait_us", "max_wait_seen_at", "longer_wait_us", "longer_wait_until",
    "draining_until", "slot_generation", "import_until", "import_us", "unverifiable_until",
    "probe_until", "script_marker", "evicted_count", "max_term" }

-- `text` is the last member of the set, or nil. Returns nil unless it is a record.
local function decode(text)
    if not (text and text:find("^1 ")) then
        return nil
    end
    -- The usual fields are named so that the table is allocated once.
    local fields = { id = nil, checked_at = nil, delay_us = nil, index_mode = nil, wait_us = nil,
        wait_seen_at = nil, max_wait_us = nil, max_wait_seen_at = nil, run_id = nil }
    for name, value in text:gmatch(" ([^= ]+)=([^ ]+)") do
        fields[name] = IS_TEXT_FIELD[name] and value or tonumber(value)
    end
    return fields.id and fields or nil
end

local function encode(fields)
    local parts = { "1" }
    for _, name in ipairs(NUMBER_FIELDS) do
        parts[#parts + 1] = fields[name] and string.format("%s=%.0f", name, fields[name])
    end
    for _, name in ipairs(TEXT_FIELDS) do
        parts[#parts + 1] = fields[name] and name .. "=" .. fields[name]
    end
    return table.concat(parts, " ")
end

-- Returns the copies of the record as a list of {key, tag, text, fields}; `text` and `fields` are
-- nil for a missing one. Outside a Cluster there is one, under `declared_key`.
--
-- A Cluster node has no key that belongs to it, so it uses the first keys of a fixed series that it
-- serves. It keeps several copies, so that one stays when slots migrate. If it serves none, or the
-- server forbids undeclared keys, each slot has its own record under `declared_key`.
function epoch_record.read_copies(declared_key, cluster_prefix)
    local COPY_COUNT, MAX_TAG = 3, 2000
    local copies = {}
    for tag = 0, cluster_prefix and not cluster_prefix:find("{", 1, true) and MAX_TAG or -1 do
        local key = cluster_prefix .. "\0{" .. tag .. "}node"
        local reply = redis.pcall("ZRANGE", key, "-1", "-1")
        if not reply.err then
            copies[#copies + 1] = { key = key, tag = tag, text = reply[1] }
        end
        if #copies == COPY_COUNT or reply.err and not reply.err:find("non local") then
            break
        end
    end
    if declared_key and not copies[1] then
        copies[1] = { key = declared_key, tag = -1,
            text = redis.call("ZRANGE", declared_key, "-1", "-1")[1] }
    end
    for i, copy in ipairs(copies) do
        local is_duplicate = i > 1 and copy.text == copies[1].text
        copy.fields = is_duplicate and copies[1].fields or decode(copy.text)
    end
    return copies
end

-- Writes every copy, except a missing one in a slot that is being imported, where it could collide
-- with a key that is still to move. There a command with two missing keys fails.
--
-- Also removes the cached checks (see lock.lua) from before `cached_before`. That comes first,
-- because a server at maxmemory accepts ZADD only after another write.
function epoch_record.write(copies, fields, cached_before)
    local text, max_score = encode(fields), string.format("(%.0f", cached_before)
    for _, copy in ipairs(copies) do
        if copy.text or copy.tag < 0 or
            tonumber(redis.pcall("EXISTS", copy.key, copy.key .. "\0")) then
            redis.call("ZREMRANGEBYSCORE", copy.key, "1e14", max_score)
            redis.call("ZADD", copy.key, "+inf", text)
            if copy.fields and copy.text ~= text then
                redis.call("ZREM", copy.key, copy.text)
            end
        end
    end
end

return epoch_record
