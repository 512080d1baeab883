-- Whether a waiter has lost its subscription. This is checked before the grant: the count that
-- PUBLISH returns omits subscribers on other nodes, and a grant that may have been received cannot
-- be undone.
return function(waiter)
    local subcommand = waiter.publish_command == "PUBLISH" and "NUMSUB" or "SHARDNUMSUB"
    return waiter.is_subscribed and redis.pcall("PUBSUB", subcommand, waiter.channel)[2] == 0
end
