-- Rewrites the ARGV of a uniform batch of `count` operations into the form of lock.lua.
--
-- luacheck: globals ARGV
return function(count, id_prefix)
    local args = ARGV
    local request, header = args[1]:match("^.(%S+) (.*)$")
    local duration, epoch_argument = args[2], args[3]
    args[3 * count + 2] = epoch_argument
    for i = count, 1, -1 do
        local id = id_prefix .. args[3 + i]
        args[3 * i - 1], args[3 * i], args[3 * i + 1] = request, id, duration
    end
    args[1] = header
end
