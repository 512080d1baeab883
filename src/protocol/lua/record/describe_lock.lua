-- Encodes a lock for inspection as one flat list: the holder count, the waiter count, and then
-- three elements for each of at most `max_count` holders and `max_count` waiters, oldest first.
--
--   holder  id, NXL_ROLE_HOLDER or NXL_ROLE_FOREIGN_HOLDER, TTL in milliseconds
--   waiter  id, NXL_ROLE_WAITER, queue score
return function(owner_id, holders, waiters, max_count)
    if holders[2] then
        for _, holder in ipairs(holders) do
            holder.fence = owner_id.get_fence(holder.id) or 0
        end
        table.sort(holders, function(a, b)
            return a.fence < b.fence
        end)
    end
    -- The zeros preallocate the elements of one participant.
    local list, length = { #holders + (holders.omitted_count or 0),
        #waiters + (waiters.omitted_count or 0), 0, 0, 0 }, 2
    for i = 1, #holders < max_count and #holders or max_count do
        local holder = holders[i]
        local role = holder.is_foreign and NXL_ROLE_FOREIGN_HOLDER or NXL_ROLE_HOLDER
        list[length + 1], list[length + 2], list[length + 3] = holder.id, role, holder.ttl_ms
        length = length + 3
    end
    for i = 1, #waiters < max_count and #waiters or max_count do
        list[length + 1], list[length + 2], list[length + 3] =
            waiters[i].id, NXL_ROLE_WAITER, waiters[i].queue_score
        length = length + 3
    end
    list[length + 1] = nil
    return list
end
