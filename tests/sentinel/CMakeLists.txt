# Locks under real Sentinels, and with replicas=N.
add_server_test(discovery)
add_server_test(addresses)
add_server_test(failover)
add_server_test(forced_failover)
add_server_test(replicas)
