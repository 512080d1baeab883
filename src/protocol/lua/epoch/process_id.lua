-- Returns a string that differs between server processes and needs no permission: the address of a
-- function. Returns nil if the address does not look randomized, as without ASLR or in 32 bits.
-- The second result is the address in either case. SCRIPT FLUSH may change it.
return function()
    local address = tostring(redis.call):match("0x(%x+)$") or ""
    local high_digits = address:sub(1, 6)
    local is_fixed = #address < 10 or high_digits:find("fff") or high_digits:find("5555") or
        high_digits:find("aaaa")
    return not is_fixed and address or nil, address ~= "" and address or nil
end
