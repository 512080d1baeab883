-- Runs the epoch check on a Cluster node for another node that has imported slots; see
-- slot_imports.lua. Returns this node's numeric id, or 0 if it is in a restart delay.
--
-- Also returns 0 if the importing node's clock is ahead by more than the allowance for drift.
-- Readers, permits and index entries expire at a time of day, and so would expire early there.
--
--   KEYS  the epoch key of a slot that this node serves
--   ARGV  the epoch argument (epoch.h); the time in microseconds that this node must have passed
local time = redis.call("TIME")
local now_us = time[1] * 1000000 + time[2]
local _, granting_node_id = require("epoch")(KEYS[1], ARGV[1], now_us)
return now_us >= tonumber(ARGV[2]) and granting_node_id or 0
