# TLS against real servers, with certificates made for each run.
set(certificates ${CMAKE_CURRENT_BINARY_DIR}/certificates)
file(MAKE_DIRECTORY ${certificates})
add_test(NAME tls.certificates
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-certificates ${certificates})
set_tests_properties(tls.certificates PROPERTIES FIXTURES_SETUP certificates)

add_server_test(connection)
set_tests_properties(tls.connection PROPERTIES
  FIXTURES_REQUIRED certificates WORKING_DIRECTORY ${certificates})
