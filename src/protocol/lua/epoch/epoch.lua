-- Decides whether this server may grant. An epoch is a period in which the server has kept all lock
-- records. If the epoch record is missing, or another server wrote it, a new epoch starts with a
-- restart delay: nothing is granted until every hold of the previous epoch has been restored or has
-- lost its validity. docs/guarantees.md has the argument.
--
-- `settings` is the client's epoch argument; epoch.h defines it and the result. `epoch_key` is
-- nil while a slot migrates. `must_delay` starts a restart delay unless one is running. With
-- `is_read_only` nothing is written, and the result is for inspect_epoch.lua. The second result is
-- for confirm_epoch.lua.
return function(epoch_key, settings, now_us, must_delay, is_read_only)
    local DELAY_MARGIN_US = 100000 -- for a fast clock, and for a grant that was in transit
    local WAIT_RETENTION_US = 8 * 86400e6 -- so that a weekly job's restart_wait is remembered
    local MAX_PONG_AGE_US = 4000000
    local CACHE_SCORE_LIMIT, NEARLY_FULL_RATIO = 9e15, 0.9
    local epoch_record, read_text = require("epoch_record"), require("read_text")

    local client_state, configuration = settings:match("^(%S+ %S+ %S+ %S+) (.*)$")
    local known_id, known_wait_us, known_longer_wait_us, slot_state =
        client_state:match("(%d+) (%d+)/(%d+)/(%S+)$")
    local topology, wait_us, window_us, replicas, acknowledged_id, script_evidence, client_term,
        prefix = configuration:match("^(%a) (%d+) (%d+) (%d+) (%d+)(%S*) (%d+) (.*)$")
    wait_us, window_us, replicas = tonumber(wait_us), tonumber(window_us), tonumber(replicas)
    local is_cluster = topology == "NXL_TOPOLOGY_CODE_CLUSTER"

    -- INFO is read here, and not by the client, because a proxy can answer a client in its own
    -- name.
    local replication, memory = read_text("INFO", "replication"), read_text("INFO", "memory")
    local run_id = read_text("INFO", "server"):match("run_id:(%x+)")
    local replication_id = replication:match("master_replid:(%x+)")
    local randomized_id, process_id = require("process_id")()
    local cluster = is_cluster and require("cluster_state")(read_text("CLUSTER", "NODES"), now_us)
    local term = cluster and cluster.term or
        not is_cluster and client_term ~= "0" and tonumber(client_term) or nil

    -- Compares the best identity that both the record and this client have.
    local function is_same_process(record)
        if run_id and record.run_id then
            return run_id == record.run_id
        end
        return process_id == record.process_id and (randomized_id or not run_id)
    end

    -- Whether this process has been a replica since it wrote `record`. master_replid also changes
    -- when a first replica attaches, but that leaves master_replid2 zero.
    local function was_replica(record)
        if replication_id and record.replication_id then
            return replication_id ~= record.replication_id and
                not replication:find("master_replid2:0+\r")
        end
        return term and record.term and term ~= record.term and
            not (cluster and require("is_import_term")(record, cluster, now_us))
    end

    -- Slots that come from a failed or forgotten node arrive without their records.
    local function has_taken_over_slots(record)
        if cluster and cluster.slots ~= record.slots then
            for id in (record.peers or ""):gmatch("%x+") do
                if not cluster.is_reachable[id] then
                    return true
                end
            end
        end
    end

    -- After CLUSTER FAILOVER TAKEOVER the old primary may be cut off without being marked as
    -- failed. It is then listed as a primary without slots, and has not connected as a replica.
    -- A restart of this node leaves no other trace of its promotion.
    local function may_have_isolated_predecessor()
        for _, address in ipairs(cluster.empty_primaries) do
            if not replication:find("ip=" .. address:gsub(":(%d+)$", ",port=%1,"), 1, true) then
                return true
            end
        end
    end

    -- On a Cluster the mode applies to the whole node, but `epoch_key` shows only one slot's index.
    -- The others drain until every holder has renewed.
    local function select_index_mode(record)
        local policy = require("get_eviction_policy")(memory)
        if not policy then
            local has_entries = now_us < (record.draining_until or 0) or
                epoch_key and require("has_index_entries")(epoch_key)
            return has_entries and NXL_INDEX_DRAINING or NXL_INDEX_OFF
        end
        -- Elsewhere the mode outlasts the lead of a fence counter that may have been evicted.
        record.draining_until = now_us + (is_cluster and wait_us or 3 * NXL_MAX_FENCE_LEAD_US)
        return policy:find("^allkeys") and NXL_INDEX_EVICTABLE or NXL_INDEX_ON
    end

    local copies = epoch_record.read_copies(epoch_key, is_cluster and prefix)
    local record, is_same_epoch
    for _, copy in ipairs(copies) do
        local fields = copy.fields
        local is_own = fields and is_same_process(fields)
        if fields and (not record or is_own and not is_same_epoch or
            is_own and fields.checked_at > record.checked_at) then
            record, is_same_epoch = fields, is_own
        end
    end
    record = record or { checked_at = now_us }
    local idle_us, index_mode = now_us - record.checked_at, select_index_mode(record)

    -- Without a run id or a randomized address, only the script cache shows a restart, and only a
    -- client can look there. The record names a marker script. On each connection the client
    -- reports the marker that it has looked up, and one that is cached: the same or a new one.
    local looked_up_marker, cached_marker = script_evidence:match("^/(%d+)/(%d+)$")
    looked_up_marker, cached_marker = tonumber(looked_up_marker), tonumber(cached_marker)
    local needs_marker = cached_marker and not run_id and not randomized_id
    local has_lost_marker = needs_marker and cached_marker ~= looked_up_marker and
        looked_up_marker == (record.script_marker or 0)

    -- Holders that were granted while the server did not evict are not in the index. The count of
    -- evicted keys shows a policy that has been changed and changed back.
    local evicted_count = index_mode < NXL_INDEX_ON and
        tonumber(read_text("INFO", "stats"):match("\nevicted_keys:(%d+)")) or nil
    local may_have_evicted = index_mode >= NXL_INDEX_ON or
        (evicted_count or 0) > (record.evicted_count or math.huge)
    local has_unindexed_holders = memory ~= "" and may_have_evicted and
        (record.index_mode or NXL_INDEX_ON) < NXL_INDEX_ON and
        idle_us < math.max(record.wait_us, record.longer_wait_us or 0)

    local is_new_primary = not is_same_epoch or has_lost_marker or was_replica(record)
    local is_new = is_new_primary or has_taken_over_slots(record) or has_unindexed_holders

    -- Every client limits its validity time to the smallest restart_wait in use, so that the delay
    -- of any of them covers all holds. Holds that were confirmed earlier keep the longer one.
    -- The record is lost with the data, so clients remember both and bring them to the next epoch.
    local min_wait_us = wait_us
    if known_wait_us ~= "0" and (is_new or tonumber(known_id) ~= record.id) then
        min_wait_us = math.min(wait_us, tonumber(known_wait_us))
    end
    local previous_wait_us = record.wait_us or min_wait_us
    if min_wait_us <= previous_wait_us or now_us - record.wait_seen_at > WAIT_RETENTION_US then
        record.wait_us, record.wait_seen_at = min_wait_us, now_us
    end
    if wait_us >= (record.max_wait_us or 0) or
        now_us - record.max_wait_seen_at > WAIT_RETENTION_US then
        record.max_wait_us, record.max_wait_seen_at = wait_us, now_us -- only for nxl_doctor()
    end
    if min_wait_us < previous_wait_us then
        record.longer_wait_us = math.max(record.longer_wait_us or 0, previous_wait_us)
        record.longer_wait_until =
            math.max(record.longer_wait_until or 0, now_us + previous_wait_us)
    end

    if is_new_primary then
        record.replica_count, record.suspect_until, record.probe_until = nil, nil, nil
        record.script_marker = needs_marker and cached_marker > 0 and cached_marker or nil
    end
    if is_new then
        -- The id only has to differ from those of other epochs. It fits into 31 bits.
        record.id = now_us % 2147483629 + NXL_UNKNOWN_EARLIER_EPOCH + 1
        record.run_id, record.replication_id, record.peers, record.term = nil, nil, nil, nil
        record.verified_slots, record.import_slots = nil, nil
        record.needs_replicas, record.delay_until, must_delay = replicas > 0 and 1 or nil, nil, true
    end

    -- The previous primary may confirm holds for another `window_us`, but not once all nodes are
    -- reachable and it is a replica.
    window_us = cluster and not cluster.has_failed_node and 0 or window_us
    local longer_wait_us =
        math.max((record.longer_wait_until or 0) - now_us, tonumber(known_longer_wait_us))
    local new_delay_us = window_us + math.max(wait_us, longer_wait_us) + DELAY_MARGIN_US
    if must_delay and not (record.delay_until and now_us < record.delay_until) then
        local takeover_window_us = cluster and is_new_primary and may_have_isolated_predecessor()
            and math.max(MAX_PONG_AGE_US + NXL_EPOCH_CACHE_US - window_us, 0) or 0
        -- An epoch that starts during the window of an earlier one does not end that window.
        local earlier_window_us =
            math.min((record.window_until or 0) - now_us, record.delay_us or 0)
        takeover_window_us = math.max(takeover_window_us, earlier_window_us - window_us)
        record.window_until = now_us + window_us + takeover_window_us
        record.delay_us = new_delay_us + takeover_window_us
        record.delay_until = now_us + record.delay_us
    elseif cluster and record.delay_until and (record.window_until or 0) > now_us and
        not cluster.has_failed_node and not may_have_isolated_predecessor() then
        record.delay_until = now_us + record.delay_until - record.window_until
        record.window_until = nil
    end

    -- With replicas=N, the previous primary confirms holds until its replicas have moved here.
    if record.needs_replicas then
        record.delay_until = now_us + record.delay_us
        if replicas == 0 or tonumber(acknowledged_id) == record.id then
            record.needs_replicas = nil
        end
    end

    if topology == "NXL_TOPOLOGY_CODE_SINGLE" and replication ~= "" then
        require("replica_check")(record, replication, now_us, wait_us, replicas == 0)
    end

    -- A record that is in the slot of its locks migrates with them, and then names another process.
    local verifies_slots = cluster and copies[1] and copies[1].tag >= 0
    if verifies_slots then
        require("slot_imports")(record, cluster, now_us, is_new, new_delay_us,
            tonumber(client_term))
    end

    -- Deadlines are clamped in case the clock has stepped back, and are cleared once they pass.
    local function update_deadline(name, max_duration_us)
        local remaining_us = math.min((record[name] or 0) - now_us, max_duration_us or 0)
        record[name] = remaining_us > 0 and now_us + remaining_us or nil
        return math.max(remaining_us, 0)
    end
    local delay_us = update_deadline("delay_until", record.delay_us)
    local window_remaining_us = update_deadline("window_until", delay_us)
    local suspect_us = update_deadline("suspect_until", 2 * wait_us)
    update_deadline("draining_until", wait_us)
    if update_deadline("longer_wait_until", record.longer_wait_us) == 0 then
        record.longer_wait_us = nil
    end

    -- A Cluster primary that wakes from a freeze serves clients before it learns of a failover.
    -- A node pings another every second. Only a majority of the primaries can replace it, so there
    -- must be other primaries.
    if cluster and cluster.peers ~= "" and cluster.last_pong_ms > 0 and
        now_us - cluster.last_pong_ms * 1000 > MAX_PONG_AGE_US then
        suspect_us = DELAY_MARGIN_US
    end
    local state = suspect_us > 0 and NXL_EPOCH_SUSPECT or
        record.needs_replicas and NXL_EPOCH_AWAITING_REPLICAS or
        delay_us > 0 and NXL_EPOCH_DELAYED or NXL_EPOCH_GRANTING

    if is_read_only then
        return { record = record, state = state, is_new = is_new,
            remaining_delay_us = math.max(delay_us, suspect_us),
            detects_restart = run_id or randomized_id or record.script_marker,
            detects_promotion = replication_id or term,
            knows_eviction_policy = memory ~= "" }
    end

    -- A client keeps the fields that it cannot read, or clients with different ACLs would disagree.
    record.checked_at, record.process_id, record.term = now_us, process_id, term or record.term
    record.run_id = run_id or record.run_id
    record.replication_id = replication_id or record.replication_id
    if memory ~= "" then
        record.index_mode, record.evicted_count = index_mode, evicted_count
    end
    if cluster then
        -- While slots are not served, their last owners are remembered.
        local is_settled = cluster.is_fully_served or cluster.slots ~= record.slots
        record.peers = (is_settled or not record.peers) and cluster.peers or record.peers
        record.peers, record.slots = record.peers ~= "" and record.peers or nil, cluster.slots
        record.max_term = math.max(cluster.term, unpack(cluster.peer_terms))
    end

    -- The client collects the evidence that is missing, and repeats its request.
    local evidence_kind, evidence_id, evidence_text = NXL_EVIDENCE_NONE, 0, ""
    if needs_marker and cached_marker ~= record.script_marker then
        evidence_kind, evidence_id = NXL_EVIDENCE_SCRIPT_CACHE, record.script_marker or 0
        evidence_text = redis.sha1hex(string.format("return %.0f", evidence_id))
    elseif record.probe_until and replication ~= "" then
        evidence_kind = NXL_EVIDENCE_REPLICAS
    end
    state = evidence_kind ~= NXL_EVIDENCE_NONE and NXL_EPOCH_SUSPECT or state

    -- On a server that is nearly full, a change of the policy evicts at once.
    local max_memory = tonumber(memory:match("\nmaxmemory:(%d+)") or 0)
    local may_start_evicting = index_mode < NXL_INDEX_ON and max_memory > 0 and
        tonumber(memory:match("\nused_memory:(%d+)") or 0) >= NEARLY_FULL_RATIO * max_memory

    local tag = copies[1] and copies[1].tag or -1
    local slot_generation = verifies_slots and record.slot_generation or 0
    local new_state = string.format("%d %d %d %.0f/%.0f/%.0f", index_mode, tag, record.id,
        record.wait_us, record.longer_wait_us or 0, slot_generation)
    local is_granting = state == NXL_EPOCH_GRANTING
    local is_cacheable = is_granting and not may_start_evicting
    local keeps_cache = is_cacheable and record.wait_us == previous_wait_us
    epoch_record.write(copies, record,
        keeps_cache and now_us - NXL_EPOCH_CACHE_US or CACHE_SCORE_LIMIT)
    if is_cacheable and randomized_id and epoch_key then
        redis.call("ZADD", copies[1].key, string.format("%.0f", now_us),
            tostring(redis.call) .. new_state .. " " .. configuration)
    end

    -- The client names the slot of its request, or else the generation in which that was verified.
    local verified_slots = verifies_slots and record.verified_slots or ""
    if is_granting and verifies_slots and record.import_slots then
        local slot = tonumber(slot_state:match("^s(%d+)"))
        local contains = require("slot_ranges").contains
        if slot and contains(cluster.ranges, slot) and not contains(verified_slots, slot) or
            not slot and tonumber(slot_state) ~= slot_generation then
            state, delay_us = NXL_EPOCH_IMPORTING, record.import_until - now_us
            evidence_kind, evidence_id = NXL_EVIDENCE_PEERS, record.import_until
            evidence_text = record.unverifiable_until and "" or
                string.format("%.0f %s", now_us - record.wait_us / 100, cluster.peer_slots)
        end
    end

    local report = (new_state ~= client_state or state ~= NXL_EPOCH_GRANTING) and
        { "epoch", index_mode, tag, record.id, record.wait_us, state,
            math.max(delay_us, suspect_us), window_remaining_us, record.longer_wait_us or 0,
            slot_generation, verified_slots, evidence_kind, evidence_id, evidence_text } or nil
    return report, is_granting and cluster and cluster.id
end
