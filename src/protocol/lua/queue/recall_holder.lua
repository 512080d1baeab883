-- Called when the retained record `id` blocks `waiter` or, without one, the caller. The channels of
-- all clients differ only in the client id at their end.
return function(batch, op, id, waiter)
    local subscription = waiter or require("parse_subscription")(batch.header)
    local channel_prefix = subscription.channel:sub(1, -NXL_NONCE_LENGTH - 1)
    if require("recall")(op.key, id, subscription.publish_command, channel_prefix) == false then
        batch.queue.is_modified[op.queue_key] = true
        redis.call("ZADD", op.queue_key, "1", "!recall")
        batch.queue.set_ttl(op.queue_key)
    end
end
