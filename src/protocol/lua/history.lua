-- The run history of a lock: a sorted set whose score is a run's start time in microseconds. An
-- entry has these fields, separated by spaces:
--
--   version      1
--   run_id       identifies the run, on every server of a quorum; may end in "-" and a step id
--   outcome      NXL_RUN_*
--   exit_status  -1 if there is none
--   duration_ms  -1 if it is unknown
--   owner        an owner id with the fence and nonce of the hold, and the run's pid and host
--   program      percent-encoded; may be empty
--   reason       the rest: why an operator revoked the hold; may be empty
--
--   KEYS  the lock key and the history key
--   ARGV  "read", and optionally a cursor
--         "write", retention_ms, the run's age in milliseconds, and its fields from run_id to
--         program
--         "reason", retention_ms, the reason, and optionally the owner id of the only holder
--         that it applies to
--
-- The reply to "read" is the server's time in microseconds, and then three elements for each entry:
-- its text, its start time and its current outcome. "read" changes no entry.
--
-- The last element is "", or the cursor for another call if the holders take several pages. A run
-- is lost only if every call reports that.
local epoch_key = require("command_context")()
local call, format = redis.call, string.format
local lock_key, history_key, action = KEYS[1], KEYS[2], ARGV[1]
local time = call("TIME")
local now_us = time[1] * 1000000 + time[2]

local owner_id = require("owner_id")
local record = require("open_record")(owner_id, function()
    return now_us
end, epoch_key)

local function read_runs()
    local entries, runs = call("ZRANGE", history_key, "0", "-1", "WITHSCORES"), {}
    for i = 1, #entries, 2 do
        local run = { entry = entries[i], started_at = tonumber(entries[i + 1]) }
        run.id, run.outcome, run.exit_status, run.duration_ms, run.owner, run.program, run.reason =
            run.entry:match("^1 ([%x-]+) (%l) (%S+) (%S+) (%S+) (%S*) (.*)$")
        runs[#runs + 1] = run.id and run or nil
    end
    return runs
end

-- The stored ids of up to NXL_MAX_RUN_COUNT nxlock holders, or only of the holder `selected_id`.
local function list_holders(selected_id)
    if selected_id then
        return { owner_id.get_mode(selected_id) and
            record.find_holder_by_nonce(lock_key, selected_id) or nil }
    end
    local holders = {}
    for _, holder in ipairs(record.list_holders(lock_key, NXL_MAX_RUN_COUNT)) do
        holders[#holders + 1] = not holder.is_foreign and holder.id or nil
    end
    return holders
end

-- Adds before it removes, so that a server at maxmemory rejects the whole change.
local function store_run(run)
    local entry = table.concat({ "1", run.id, run.outcome, run.exit_status, run.duration_ms,
        run.owner, run.program, run.reason }, " ")
    call("ZADD", history_key, format("%.0f", run.started_at), entry)
    if run.entry and run.entry ~= entry then
        call("ZREM", history_key, run.entry)
    end
end

local function enforce_limits(retention_ms)
    local excess_entries = call("ZRANGE", history_key, "0", format("%d", -1 - NXL_MAX_RUN_COUNT))
    if excess_entries[1] then
        call("ZREM", history_key, unpack(excess_entries))
    end
    require("extend_ttl")(history_key, retention_ms)
end

local function write_run()
    local run = { started_at = now_us - ARGV[3] * 1000, reason = "" }
    for _, stored_run in ipairs(read_runs()) do
        run = stored_run.id == ARGV[4] and stored_run or run
    end
    if run.outcome and ARGV[5] == "NXL_RUN_RUNNING" then
        return -- a duplicate or delayed request
    end
    run.id, run.outcome, run.exit_status, run.duration_ms, run.owner, run.program = unpack(ARGV, 4)
    store_run(run)
end

-- A holder that records no run gets an entry, since it reads the reason from there.
local function write_reason()
    local reason, runs, selected_count = ARGV[3], read_runs(), 0
    for _, id in ipairs(list_holders(ARGV[4])) do
        local nonce = owner_id.get_nonce(id)
        if owner_id.get_mode(id) ~= "NXL_MODE_DONE" and selected_count < NXL_MAX_RUN_COUNT then
            selected_count = selected_count + 1
            local run = { id = nonce, outcome = "NXL_RUN_RUNNING", exit_status = "-1",
                owner = id:match("^!?(.*)"), program = "", started_at = owner_id.get_fence(id) }
            for _, stored_run in ipairs(runs) do
                if stored_run.outcome == "NXL_RUN_RUNNING" and
                    owner_id.get_nonce(stored_run.owner) == nonce then
                    run = stored_run
                end
            end
            run.reason = reason
            run.duration_ms = format("%.0f", math.max(now_us - run.started_at, 0) / 1000)
            store_run(run)
        end
    end
end

-- A ticket outlasts its steps; see ticket_steps.lua. Their key is unreadable while its slot
-- migrates.
local function has_step_ended(run)
    local step_id = run.id:match("%-(%d+)$")
    local expiry_ms = step_id and redis.pcall("ZSCORE", require("derive_key")(history_key, "steps"),
        owner_id.get_nonce(run.owner) .. " " .. step_id)
    return step_id and type(expiry_ms) ~= "table" and (expiry_ms or 0) * 1000 < now_us
end

-- A run that recorded no end is running only while its hold exists.
local function describe_runs()
    local PAGE_SIZE = 1000
    local reply, ids_by_nonce, next_cursor, needs_next_page = { now_us }, nil, nil, false

    local function find_holder(id)
        if not ids_by_nonce then
            local holders
            holders, next_cursor = record.scan_holders(lock_key, ARGV[2] or "0", PAGE_SIZE)
            ids_by_nonce = {}
            for _, holder in ipairs(holders) do
                if not holder.is_foreign then
                    ids_by_nonce[owner_id.get_nonce(holder.id)] = holder.id
                end
            end
        end
        local stored_id = ids_by_nonce[owner_id.get_nonce(id)] or
            next_cursor and record.find_holder(lock_key, id)
        needs_next_page = needs_next_page or not stored_id
        return stored_id
    end

    for _, run in ipairs(read_runs()) do
        local outcome = run.outcome
        if outcome == "NXL_RUN_RUNNING" then
            local stored_id = owner_id.get_mode(run.owner) and find_holder(run.owner)
            local mode = stored_id and owner_id.get_mode(stored_id)
            outcome = (not mode or has_step_ended(run)) and "NXL_RUN_LOST" or
                mode == "NXL_MODE_DONE" and "NXL_RUN_SUCCEEDED" or outcome
        end
        reply[#reply + 1], reply[#reply + 2], reply[#reply + 3] = run.entry, run.started_at, outcome
    end
    reply[#reply + 1] = needs_next_page and next_cursor or ""
    return reply
end

if action == "read" then
    return describe_runs()
elseif action == "write" then
    write_run()
else
    write_reason()
end
enforce_limits(tonumber(ARGV[2]))
return NXL_RESULT_OK
