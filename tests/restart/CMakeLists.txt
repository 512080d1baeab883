# A server that restarts, is promoted or is demoted.
add_server_test(defaults)
add_server_test(data_loss)
add_server_test(role_change)

add_executable(outages outages.c)
target_link_libraries(outages PRIVATE test_support)
