-- Whether an import of slots explains why a Cluster node's term differs from that of its epoch
-- `record`. Otherwise the node may have been a replica. cluster_state.lua defines `cluster`.
--
-- Each import or promotion takes the Cluster's next term. A failover and back takes two, and no
-- node keeps the first. So an idle node must find each skipped term on another node. One that
-- was in use has had no time for two failovers.
return function(record, cluster, now_us)
    local previous_term = record.max_term or record.term
    local skipped_count = cluster.term - previous_term - 1
    for _, term in ipairs(cluster.peer_terms) do
        if term > previous_term and term < cluster.term then
            skipped_count = skipped_count - 1
        end
    end
    return cluster.slots ~= record.slots and
        (skipped_count <= 0 or now_us - record.checked_at <= 0.4 * record.wait_us)
end
