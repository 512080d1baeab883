-- Returns the maxmemory-policy from the text of INFO memory: false if the server evicts nothing,
-- and "" if that is unknown.
return function(memory)
    local policy = memory:match("\nmaxmemory_policy:(%S+)") or ""
    return policy ~= "noeviction" and not memory:find("\nmaxmemory:0\r") and policy
end
