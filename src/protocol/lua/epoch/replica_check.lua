-- A primary that was frozen and replaced has lost a replica, and behind a plain address nothing
-- else shows that. It confirms nothing until the replicas return or it must have been demoted.
--
-- A primary that wakes serves requests before it notices that a replication link was closed. So
-- with `may_probe`, the first check after an idle period decides nothing: it writes the record,
-- which the primary sends to its replicas, and a check NXL_REPLICA_PROBE_US later counts them.
--
-- Updates replica_count, suspect_until and probe_until of the epoch `record`. `replication` is the
-- text of INFO replication.
return function(record, replication, now_us, wait_us, may_probe)
    local MAX_REPLICA_LAG_SECONDS = 2
    local replica_count = 0
    for lag in replication:gmatch("state=online,offset=%d+,lag=(%d+)") do
        replica_count = replica_count + (tonumber(lag) <= MAX_REPLICA_LAG_SECONDS and 1 or 0)
    end
    local idle_us, probe_until = now_us - record.checked_at, record.probe_until
    local was_idle = idle_us > math.max(0.4 * record.wait_us, 2 * NXL_EPOCH_CACHE_US)
    local has_lost_replica = replica_count < (record.replica_count or 0)
    record.probe_until = nil
    if has_lost_replica and (was_idle or probe_until) and not record.suspect_until then
        record.suspect_until = now_us + 2 * wait_us
    elseif not has_lost_replica or now_us >= (record.suspect_until or 0) then
        record.replica_count, record.suspect_until = replica_count, nil
        if probe_until and now_us < probe_until then
            record.probe_until = math.min(probe_until, now_us + NXL_REPLICA_PROBE_US)
        elseif may_probe and was_idle and replica_count > 0 then
            record.probe_until = now_us + NXL_REPLICA_PROBE_US
        end
    end
end
