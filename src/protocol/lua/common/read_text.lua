-- Executes a command that an ACL or a provider may deny, and returns its text, or "" if denied.
return function(command, argument)
    -- Asking first keeps denials out of the ACL LOG. The function exists from Redis 7.0.
    local is_known, is_allowed = pcall(redis.acl_check_cmd, command, argument)
    local reply = (is_allowed or not is_known) and redis.pcall(command, argument)
    return type(reply) == "string" and reply or ""
end
