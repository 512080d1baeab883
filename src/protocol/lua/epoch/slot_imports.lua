-- Decides in which slots a Cluster node may grant. A slot may arrive from a node that had lost its
-- records, and the restart delay does not migrate. So a new slot is pending until a client reports
-- that every other primary was outside a restart delay after the slot arrived (confirm_epoch.lua),
-- or else for `delay_us`.
--
-- Updates these fields of the epoch `record`; `cluster` is the result of cluster_state.lua:
--
--   verified_slots      the slots in which the node may grant
--   slot_generation     changes when verified_slots loses a slot, which outdates a client's copy
--   import_slots        the slots that the node had when the current import was detected
--   import_until        when those count as verified without evidence; also identifies the import
--   unverifiable_until  until when no evidence counts, since a node that served slots has none left
--
-- `evidence` must equal import_until plus the ids of the other primaries.
return function(record, cluster, now_us, is_new_epoch, delay_us, evidence)
    local intersect = require("slot_ranges").intersect
    local previous_slots = record.verified_slots or ""
    local verified_slots, import_slots = previous_slots, record.import_slots
    if is_new_epoch then
        verified_slots, import_slots = cluster.ranges, nil
    elseif record.term ~= cluster.term then
        -- Any slot may have left and returned since the last check.
        verified_slots, import_slots = "", nil
    end
    for id in (record.peers or ""):gmatch("%x+") do
        if not cluster.peers:find(id, 1, true) then
            record.unverifiable_until = now_us + delay_us
        end
    end

    -- Deadlines are clamped in case the clock has stepped back.
    record.import_us = math.max(record.import_us or 0, delay_us)
    for _, name in ipairs({ "import_until", "unverifiable_until" }) do
        record[name] = (record[name] or 0) > now_us and
            math.min(record[name], now_us + record.import_us) or nil
    end
    local function is_import_verified()
        return not record.import_until or not record.unverifiable_until and
            (cluster.peers == "" or evidence == record.import_until + cluster.peer_id_sum)
    end

    if import_slots and is_import_verified() then
        verified_slots, import_slots = import_slots, nil
    end
    verified_slots = intersect(verified_slots, cluster.ranges)
    import_slots = import_slots and intersect(import_slots, cluster.ranges)
    if verified_slots == cluster.ranges then
        import_slots = nil
    elseif not import_slots or import_slots == verified_slots then
        import_slots, record.import_until = cluster.ranges, now_us + delay_us
        if is_import_verified() then
            verified_slots, import_slots = import_slots, nil
        end
    end

    if not record.slot_generation or is_new_epoch or
        intersect(previous_slots, verified_slots) ~= previous_slots then
        record.slot_generation = now_us
    end
    record.verified_slots = verified_slots ~= "" and verified_slots or nil
    record.import_slots = import_slots
    record.import_until = import_slots and record.import_until
    record.import_us = (import_slots or record.unverifiable_until) and record.import_us
end
