-- Acquire, extend, release and commit, for every kind of lock and record format. Each operation is
-- idempotent. Returns the function that executes one operation, `op`, by calling the module that is
-- named after its action.
--
-- A request string is an opcode (NXL_OPCODE_*, in either case), flags (NXL_LETTER_*), an
-- optional integer, optionally "#" and an argument, and optionally "@" and the id of the epoch that
-- last confirmed the hold. A positive integer is the queue score from an earlier reply. A negative
-- one is minus the microseconds that the caller has waited or, in a commit, has held the lock.
--
--   ENQUEUE          wait in the queue if the lock is busy
--   RESERVE_FENCES   reserve fences for local handoffs
--   SET_MISSING_TTL  set a TTL on a foreign record that has none
--   RETRY            an earlier request of this caller may have taken effect
--   SUBSCRIBED       the caller receives grant notifications
--   YIELD_WINDOWS    foreign clients use this name; see yield_windows.lua
--   MATCH_BY_NONCE   the stored fence or mode may differ from those of the id
--   REWRITE          replace the stored fence or mode by those of the id
--   RETAIN           an extension that returns a new fence instead of OK if the queue is empty
--   TICKET           the id is a ticket's
--   DURABLE          the record must outlast a restart delay without a holder that restores it
--   RECOVER          the hold is not valid: extend only an existing record, outside a delay
--   REPAIR           create the record on a quorum server that lacks it
--   FORCE_RESTORE    restore a missing record even outside a restart delay
--   FORCE_WRITE      write even if nothing changes
--   TICK             the done marker expires at the end of the current tick
--   CLUSTERED        the slot may be migrating
--   MIGRATING        the slot is migrating
--   GROUP            the name belongs to a group; an acquire ends with a space and the group's
--                    names (group_queue.lua)
--
-- The argument is a step id with TICKET (ticket_steps.lua), else a period (schedule.lua).
--
-- With MATCH_BY_NONCE or REWRITE, the owner id may be followed by earlier ids that the record may
-- have instead, each after a NUL byte. They find a holder among too many to search by nonce.
--
-- The result of an extend, release or commit is OK, NOT_HELD, REVOKED or REWRITE_DEFERRED (all
-- NXL_RESULT_*), or {MISSING} from restore_record.lua. The result of an acquire is one of:
--
--   {GRANTED, fence, reserved fence count}, or from the fast path just the fence
--   {BUSY, TTL in milliseconds, queue score, holder, 1 if the caller must poll,
--    optionally 1 if this server does not have its subscription}
--   {CONFLICT, holder}
--   {EVICTABLE, maxmemory-policy}, if that policy could evict the record undetected
--   {DELAYED}, during a restart delay; an extend gets this too if the server may have been replaced
--   -1 minus the TTL in milliseconds, if a `once` is already done
--
-- `holder` is an owner id, "" if foreign, or "-" if the lock is left free for foreign clients.
--
-- `batch` has the state of lock.lua. A restore may change its epoch_report and epoch_state. This
-- module adds the owner_id and record modules, and load_queue(), which also sets batch.queue.
return function(batch)
    local owner_id = require("owner_id")
    local record = require("record")(owner_id, batch.get_time_us)
    if batch.index then
        record = require("indexed_record")(record, batch.index, owner_id)
    end
    batch.owner_id, batch.record = owner_id, record

    -- On a Cluster a slot's index can be evicted apart from the node's epoch record.
    batch.is_evictable_cluster = batch.index_mode == NXL_INDEX_EVICTABLE and
        batch.epoch_argument:match("^%S+ %S+ %S+ %S+ (.)") == "NXL_TOPOLOGY_CODE_CLUSTER"

    function batch.load_queue()
        batch.queue = batch.queue or require("queue")(batch)
        return batch.queue
    end

    local function parse_request(text)
        local letters, digits, argument, epoch_id, group_names =
            text:match("^.(%l*)([^#@ ]*)#?([^@ ]*)@?(%d*) ?(.*)$")
        local opcode, flags, number, handler = text:byte(), {}, tonumber(digits) or 0
        for i = 1, #letters do
            flags[letters:byte(i)] = true
        end
        if opcode == NXL_OPCODE_EXTEND or opcode == NXL_OPCODE_FAST_EXTEND then
            handler = require("extend")
        elseif opcode == NXL_OPCODE_RELEASE or opcode == NXL_OPCODE_FAST_RELEASE or
            opcode == NXL_OPCODE_FAST_RELEASE_SHARED then
            handler = require("release")
        elseif opcode == NXL_OPCODE_COMMIT then
            handler = require("commit")
        else
            handler = require("acquire")
        end
        return { handler = handler, flags = flags, argument = tonumber(argument),
            epoch_id = tonumber(epoch_id), group_names = group_names,
            queue_score = number > 0 and number, elapsed_us = number < 0 and -number or 0 }
    end

    -- Most operations of a batch have the same request string.
    local request_cache = {}

    return function(index, key, queue_key, request_text, id, ttl_ms)
        local RESERVED_FENCE_COUNT = 255
        local request = request_cache[request_text] or parse_request(request_text)
        request_cache[request_text] = request
        local flags, earlier_ids = request.flags, nil
        local separator = id:find("\0", 1, true)
        if separator then
            id, earlier_ids = id:sub(1, separator - 1), id:sub(separator)
        end
        if batch.index then
            -- Under allkeys-* a ticket's marker can be evicted, which would count as a release. So
            -- only the tickets that such a policy cannot protect anyway have one.
            batch.record.queue_key, batch.record.is_ticket = queue_key, flags[NXL_LETTER_TICKET]
            batch.record.ticket_id = flags[NXL_LETTER_TICKET] and flags[NXL_LETTER_DURABLE] and id
        end
        return request.handler(batch, { index = index, key = key, queue_key = queue_key, id = id,
            ttl_ms = ttl_ms, flags = flags, queue_score = request.queue_score,
            elapsed_us = request.elapsed_us, epoch_id = request.epoch_id, has_no_window = false,
            argument = request.argument, group_names = request.group_names,
            earlier_ids = earlier_ids,
            reserved_fence_count = flags[NXL_LETTER_RESERVE_FENCES] and RESERVED_FENCE_COUNT or 0 })
    end
end
