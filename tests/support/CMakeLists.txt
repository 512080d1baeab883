# The support library for tests against real servers; support.h has an example test.
add_library(test_support STATIC
  cluster.c
  contention_workload.c
  exclusion_checker.c
  fault_proxy.c
  harness.c
  locks.c
  process.c
  replication.c
  server.c
  server_state.c
  worker.c
)
target_include_directories(test_support PUBLIC ..)
pkg_check_modules(TEST_HIREDIS REQUIRED IMPORTED_TARGET GLOBAL hiredis)
target_link_libraries(test_support PUBLIC
  nxlock::nxlock PkgConfig::CMOCKA PkgConfig::NXLOCK_DEPS PkgConfig::TEST_HIREDIS Threads::Threads)

# add_server_test(<name> [<source>...]) builds <name>_test.c as the target <directory>_<name>, and
# registers it as the test <directory>.<name>.
function(add_server_test name)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME group)
  add_executable(${group}_${name} ${name}_test.c ${ARGN})
  target_link_libraries(${group}_${name} PRIVATE test_support)
  add_test(NAME ${group}.${name} COMMAND ${group}_${name})
endfunction()
