# The lock, through the public API, on real servers.
add_library(lock_helpers STATIC crowd.c)
target_link_libraries(lock_helpers PUBLIC test_support)
link_libraries(lock_helpers)

add_server_test(exclusion)

add_server_test(examples)
add_dependencies(lock_examples basic event_loop flash_sale leader scope_guard)
target_compile_definitions(lock_examples PRIVATE EXAMPLES_DIRECTORY="$<TARGET_FILE_DIR:basic>")
