-- Summarizes the text of CLUSTER NODES. Returns nil if it is empty, else:
--
--   term              this node's configuration epoch, which a promotion increases
--   peer_terms        those of the other nodes that serve slots, as a list
--   id                this node's numeric id: its short id plus 1
--   ranges            this node's slots, as in slot_ranges.lua
--   slots             a digest of those
--   peers             the short ids of the other nodes that serve slots, each followed by a comma
--   peer_id_sum       the sum of their numeric ids
--   peer_slots        one slot of each, followed by a comma; `seed` selects which
--   is_reachable      the set of the short ids of all nodes that are connected and not failing
--   has_failed_node   whether any other node is disconnected or failing
--   empty_primaries   the addresses of the reachable primaries that have had slots, and have none
--   last_pong_ms      when this node last heard from any other; 0 if it never has
--   is_fully_served   whether reachable nodes serve every slot
return function(nodes, seed)
    local SLOT_COUNT = 16384
    local state, served_count = { peers = "", peer_id_sum = 0, peer_slots = "", is_reachable = {},
        peer_terms = {}, empty_primaries = {}, last_pong_ms = 0 }, 0
    for line in nodes:gmatch("[^\n]+") do
        local id, address, flags, pong_ms, term, link, slots =
            line:match("^(%x+) ([^@ ]*)%S* (%S+) %S+ %S+ (%d+) (%d+) (%l+)([^%[]*)")
        if id then
            id = id:sub(1, 8)
            local is_reachable = link == "connected" and not flags:find("fail")
            local max_range_start, max_range_size = nil, 0
            for first, last in slots:gmatch("(%d+)%-?(%d*)") do
                local size = (tonumber(last) or first) - first + 1
                served_count = served_count + (is_reachable and size or 0)
                if size > max_range_size then
                    max_range_start, max_range_size = first, size
                end
            end
            state.is_reachable[id] = is_reachable
            state.has_failed_node = state.has_failed_node or not is_reachable
            if flags:find("myself") then
                state.term, state.id = tonumber(term), tonumber(id, 16) + 1
                state.ranges = slots:gsub("%s*(%d+)%-?(%d*)%s*", function(first, last)
                    return first .. "-" .. (last ~= "" and last or first) .. ","
                end):match("%S*")
                state.slots = redis.sha1hex(state.ranges):sub(1, 8)
            else
                state.last_pong_ms = math.max(state.last_pong_ms, tonumber(pong_ms))
                if max_range_size > 0 then
                    state.peers = state.peers .. id .. ","
                    state.peer_terms[#state.peer_terms + 1] = tonumber(term)
                    state.peer_id_sum = state.peer_id_sum + tonumber(id, 16) + 1
                    state.peer_slots =
                        state.peer_slots .. (max_range_start + seed % max_range_size) .. ","
                elseif is_reachable and flags:find("master") and term ~= "0" then
                    state.empty_primaries[#state.empty_primaries + 1] = address
                end
            end
        end
    end
    state.is_fully_served = served_count == SLOT_COUNT
    return state.term and state
end
