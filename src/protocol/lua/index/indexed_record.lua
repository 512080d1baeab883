-- Wraps a record module (see record.lua) so that every change also updates `index`, and a record
-- that was evicted is rebuilt from the index before it is read.
--
-- A script restores one page of holders for each key, and later scripts continue. Until they have
-- finished, the lock admits no writer and no further permit.
--
-- Before each operation the caller sets the wrapper's `queue_key`, which may be nil; `is_ticket`;
-- and `ticket_id`: the caller's owner id if that is of a ticket that needs a marker.
return function(record, index, owner_id)
    local wrapper = { add_unindexed_holder = record.add_holder,
        get_holder_ttl_ms = record.get_holder_ttl_ms,
        has_foreign_waiters = record.has_foreign_waiters }

    -- By key: false if its record is known to be complete, or an id from the index if this script
    -- has left it partly rebuilt.
    local rebuilding_ids = {}

    local function add_entry(key, id, ttl_ms)
        -- A ticket must leave a draining index together with its marker. A remaining one could be
        -- evicted, and would count as a release once the ticket is indexed again.
        if wrapper.is_ticket and not index.is_adding then
            if wrapper.queue_key then
                index.remove(key, id, wrapper.queue_key)
            end
            return
        end
        local needs_marker = wrapper.ticket_id and
            owner_id.get_nonce(id) == owner_id.get_nonce(wrapper.ticket_id)
        index.add(key, id, ttl_ms, needs_marker and wrapper.queue_key or nil)
    end

    local function replace_entry(key, stored_id, id, ttl_ms)
        index.keep_key(function()
            local was_ticket = index.remove(key, stored_id, wrapper.queue_key, true)
            wrapper.ticket_id = was_ticket and id or wrapper.ticket_id
            add_entry(key, id, ttl_ms)
        end)
    end

    local function find_newest_id(holders)
        local newest_id
        for _, holder in ipairs(holders) do
            if holder.ttl_ms > 0 and (not newest_id or
                owner_id.get_fence(holder.id) >= owner_id.get_fence(newest_id)) then
                newest_id = holder.id
            end
        end
        return newest_id
    end

    -- Restores one page into a record with the summary `holders`, and returns its new summary. An
    -- entry that conflicts with the record or with the newest holder is from an ended hold.
    local function rebuild_page(key, holders, cursor)
        local page, next_cursor = index.list_holders(key, wrapper.queue_key, cursor)
        local newest_id = not holders and find_newest_id(page)
        local mode = newest_id and owner_id.get_mode(newest_id) or holders and holders.mode
        local is_single_holder = mode and not owner_id.is_multi_holder(mode)
        next_cursor = not is_single_holder and next_cursor
        for _, holder in ipairs(page) do
            if holder.ttl_ms <= 0 then
                index.remove(key, holder.id, wrapper.queue_key)
            elseif holder.id == newest_id or
                not is_single_holder and owner_id.get_mode(holder.id) == mode then
                record.add_holder(key, holder.id, holder.ttl_ms)
            end
        end
        if page[1] or cursor then
            index.set_rebuild_cursor(key, next_cursor)
        end
        rebuilding_ids[key] = next_cursor and page[1].id or false
        return mode and record.get_holders(key)
    end

    -- The summary of a partly rebuilt record has an infinite count. If the pages so far had only
    -- expired holders, it has no mode, and `is_unknown` is set.
    function wrapper.get_holders(key)
        local holders = record.get_holders(key)
        if not holders and not rebuilding_ids[key] then
            holders = rebuild_page(key)
        elseif rebuilding_ids[key] == nil and holders.mode and
            owner_id.is_multi_holder(holders.mode) then
            local cursor = index.get_rebuild_cursor(key)
            rebuilding_ids[key] = false
            holders = cursor and rebuild_page(key, holders, cursor) or holders
        end
        if not rebuilding_ids[key] then
            return holders
        elseif not holders then
            return { id = rebuilding_ids[key], is_unknown = true }
        end
        return setmetatable({ count = math.huge }, { __index = holders })
    end

    -- A waiter continues a rebuild by retrying at once.
    function wrapper.get_ttl_ms(key, holders, mode)
        return rebuilding_ids[key] and 0 or record.get_ttl_ms(key, holders, mode)
    end

    function wrapper.list_holders(key, max_count)
        wrapper.get_holders(key)
        return record.list_holders(key, max_count)
    end

    -- A scan does not advance until the record is complete.
    function wrapper.scan_holders(key, cursor, page_size)
        wrapper.get_holders(key)
        if rebuilding_ids[key] then
            return {}, cursor
        end
        return record.scan_holders(key, cursor, page_size)
    end

    function wrapper.find_holder(key, id)
        local stored_id = record.find_holder(key, id)
        local holders = not stored_id and wrapper.get_holders(key)
        if not holders then
            return stored_id
        end
        -- In Redisson's format each reader has a key that can be evicted by itself.
        local mode = owner_id.get_mode(id)
        if holders.is_unknown or
            holders.mode == mode and (mode == "NXL_MODE_SHARED" or rebuilding_ids[key]) then
            for _, indexed_id in ipairs({ id, "!" .. id }) do
                local ttl_ms = index.get_ttl_ms(key, indexed_id, wrapper.queue_key)
                if ttl_ms and ttl_ms > 0 then
                    record.add_holder(key, indexed_id, ttl_ms)
                end
            end
        end
        return record.find_holder(key, id)
    end

    function wrapper.find_holder_by_nonce(key, id)
        wrapper.get_holders(key)
        return rebuilding_ids[key] and wrapper.find_holder(key, id) or
            record.find_holder_by_nonce(key, id)
    end

    function wrapper.add_holder(key, id, ttl_ms)
        record.add_holder(key, id, ttl_ms)
        add_entry(key, id, ttl_ms)
        if owner_id.get_mode(id) == "NXL_MODE_DONE" then
            index.remove(key, require("replace_mode")(id, "NXL_MODE_ONCE"))
            if wrapper.queue_key then
                index.remove(wrapper.queue_key, id)
            end
        end
    end

    function wrapper.extend_holder(key, stored_id, ttl_ms)
        record.extend_holder(key, stored_id, ttl_ms)
        add_entry(key, stored_id, ttl_ms)
    end

    function wrapper.set_holder_ttl(key, stored_id, ttl_ms, is_migrating)
        record.set_holder_ttl(key, stored_id, ttl_ms, is_migrating)
        replace_entry(key, stored_id, stored_id, ttl_ms)
    end

    -- The index comes first: while the slot migrates, removing a set's last member ends the script
    -- with an error, and a remaining entry would rebuild the record.
    function wrapper.remove_holder(key, stored_id, is_migrating)
        index.remove(key, stored_id, wrapper.queue_key)
        record.remove_holder(key, stored_id, is_migrating)
    end

    local function remove_entries(key, holders)
        for _, holder in ipairs(holders) do
            index.remove(key, holder.id, wrapper.queue_key)
        end
    end

    -- Entries beyond a page of the index and a page of the record block the lock until they expire.
    function wrapper.remove_all_holders(key)
        local page, next_cursor = index.list_holders(key)
        local record_page = next_cursor and record.list_holders(key, NXL_HOLDER_PAGE_SIZE) or {}
        record.remove_all_holders(key)
        index.keep_key(function()
            remove_entries(key, page)
            remove_entries(key, record_page)
        end)
        rebuilding_ids[key] = nil
    end

    function wrapper.replace_holder(key, stored_id, id, ttl_ms)
        record.replace_holder(key, stored_id, id, ttl_ms)
        replace_entry(key, stored_id, id, math.max(ttl_ms, index.get_ttl_ms(key, stored_id) or 0))
    end

    return wrapper
end
