-- A notification with only the nonce makes the waiter retry.
return function(waiter, owner_id)
    redis.pcall(waiter.publish_command, waiter.channel, owner_id.get_nonce(waiter.id))
end
