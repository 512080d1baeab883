-- Whether anyone is waiting for op's lock or has been refused, including foreign clients.
return function(batch, op)
    return (not batch.queues_empty or batch.queue and batch.queue.is_modified[op.queue_key]) and
        redis.call("ZRANGEBYSCORE", op.queue_key, "0", "(" .. "NXL_TICKET_MARKER_SCORE",
            "LIMIT", "0", "1")[1] ~= nil
end
