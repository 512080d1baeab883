# Locks on a real Cluster.
add_server_test(routing)
add_server_test(scattered)
add_server_test(addresses)
add_server_test(resharding)
add_server_test(failover)
add_server_test(restart_delay)
