-- Reads the holder index's entries with the name score `score` in pages, from the highest fence
-- down. Returns up to `page_size` members, the next cursor if more remain, and how many remain.
--
-- Entries come and go between pages, so a cursor is not a rank. It is a number that increases with
-- the order of the members: revoked holders first, and then by fence.
return function(index_key, score, cursor, page_size)
    local FIRST_UNREVOKED_CURSOR = 2 ^ 51
    local count_below_score = require("count_below_score")
    local first_rank = count_below_score(index_key, tonumber(score))
    local end_rank = count_below_score(index_key, score + 1)

    local function read_range(start, stop)
        return redis.call("ZRANGE", index_key, string.format("%d", start),
            string.format("%d", stop))
    end

    -- Dividing the fence keeps the sum below 2^53.
    local function get_cursor(member)
        local prefix, fence = member:match("^n(!?)nx1:(%d+)")
        return math.floor(fence / 4) + (prefix == "" and FIRST_UNREVOKED_CURSOR or 0)
    end

    -- The rank of the first entry whose cursor is at least `min_cursor`.
    local function find_rank(min_cursor)
        local low, high = first_rank, end_rank
        while low < high do
            local middle = math.floor((low + high) / 2)
            if get_cursor(read_range(middle, middle)[1]) < min_cursor then
                low = middle + 1
            else
                high = middle
            end
        end
        return low
    end

    local page_end = cursor and find_rank(cursor + 1) or end_rank
    local page_start = math.max(page_end - page_size, first_rank)
    if page_start == page_end then
        return {}
    end
    local members = read_range(page_start, page_end - 1)
    local next_cursor = page_start > first_rank and get_cursor(members[1]) or nil
    -- The first page must have the newest holder, which may be the last revoked one.
    local revoked_end = not cursor and find_rank(FIRST_UNREVOKED_CURSOR)
    if revoked_end and revoked_end > first_rank and revoked_end <= page_start then
        members[#members + 1] = read_range(revoked_end - 1, revoked_end - 1)[1]
        page_start = page_start - 1
    end
    return members, next_cursor, page_start - first_rank
end
