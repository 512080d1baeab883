-- Returns the auxiliary key of `kind` for the lock that has `auxiliary_key`. Both are in one slot.
return function(auxiliary_key, kind)
    return (auxiliary_key:gsub("(%z{%d+})%l+:", "%1" .. kind .. ":", 1))
end
