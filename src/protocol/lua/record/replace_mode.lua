-- Returns the owner id `id` with the mode letter `mode`.
return function(id, mode)
    return id:sub(1, NXL_MODE_OFFSET) .. mode .. id:sub(NXL_MODE_OFFSET + 2)
end
