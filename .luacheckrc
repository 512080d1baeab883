-- Redis runs Lua 5.1 and gives a script these globals.
std = "lua51"
read_globals = { "redis", "KEYS", "ARGV" }
max_line_length = 100

-- cmake/embed-lua.cmake substitutes these constants. Run luacheck from the repository root.
for line in io.lines("src/protocol/constants.h") do
    read_globals[#read_globals + 1] = line:match("^constexpr .* (NXL_[%w_]+) =")
end
