# The C parts of the benchmark. scripts/bench builds the peers and runs it.
pkg_check_modules(BENCH_HIREDIS REQUIRED IMPORTED_TARGET hiredis)

set(worker_sources
  workers/c/held_locks.c
  workers/c/idle.c
  workers/c/job.c
  workers/c/leader_change.c
  workers/c/lock_hiredis.c
  workers/c/lock_nxlock.c
  workers/c/main.c
  workers/c/recipes.c
  workers/c/thread_slot.c
  workers/c/value_reads.c
  workers/c/waiters.c
)
add_executable(bench_worker ${worker_sources})
# A separate program, so that the C worker's memory figures do not include the C++ runtime.
add_executable(bench_worker_cpp ${worker_sources} workers/cpp/lock_nxlock.cpp)
target_compile_definitions(bench_worker_cpp PRIVATE BENCH_WITH_CPP)
foreach(worker bench_worker bench_worker_cpp)
  target_include_directories(${worker} PRIVATE .)
  target_link_libraries(${worker} PRIVATE nxlock::nxlock PkgConfig::BENCH_HIREDIS Threads::Threads)
endforeach()

add_executable(delay_proxy delay_proxy.c)
target_include_directories(delay_proxy SYSTEM PRIVATE ${NXLOCK_UTHASH_DIR})

add_test(NAME bench_driver COMMAND python3 ${PROJECT_SOURCE_DIR}/tests/bench/driver_test.py)
set_tests_properties(bench_driver PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR})
