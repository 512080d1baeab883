-- The TTL of the displaced done marker that the batch has seen in a queue.
return function(batch, queue_key)
    return -redis.call("ZSCORE", queue_key, batch.queue.displaced_ids[queue_key]) -
        math.floor(batch.get_time_us() / 1000)
end
