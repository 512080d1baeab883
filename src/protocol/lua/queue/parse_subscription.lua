-- Returns the subscription that a batch's `header` names, with the fields that a waiter has for it.
return function(header)
    local publish_command, channel = header:match("^%S+ (%S+) (.*)$")
    return { is_subscribed = true, publish_command = publish_command, channel = channel }
end
