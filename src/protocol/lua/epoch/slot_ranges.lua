-- Sets of Cluster slots, as text: ascending ranges "first-last", each followed by a comma.
local slot_ranges = {}

function slot_ranges.contains(ranges, slot)
    for first, last in ranges:gmatch("(%d+)-(%d+)") do
        if slot <= tonumber(last) then
            return slot >= tonumber(first)
        end
    end
    return false
end

function slot_ranges.intersect(left, right)
    if left == right then
        return left
    end
    local function create_iterator(ranges)
        local read_next = ranges:gmatch("(%d+)-(%d+)")
        return function()
            local first, last = read_next()
            return tonumber(first), tonumber(last)
        end
    end
    local read_left, read_right, parts = create_iterator(left), create_iterator(right), {}
    local left_first, left_last = read_left()
    local right_first, right_last = read_right()
    while left_first and right_first do
        local first, last = math.max(left_first, right_first), math.min(left_last, right_last)
        if first <= last then
            parts[#parts + 1] = first .. "-" .. last .. ","
        end
        if left_last == last then
            left_first, left_last = read_left()
        else
            right_first, right_last = read_right()
        end
    end
    return table.concat(parts)
end

return slot_ranges
