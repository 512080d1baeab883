# Redlock, on three and five real servers.
add_server_test(majority)
