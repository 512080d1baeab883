# scripts/torture performs the long runs. The test verifies that their checker detects violations.
add_executable(torture_worker history.c proxies.c worker.c workload.c)
target_link_libraries(torture_worker PRIVATE test_support ${CMAKE_DL_LIBS})

add_test(NAME torture.checker
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/checker_test.py)
set_tests_properties(torture.checker PROPERTIES
  ENVIRONMENT "TORTURE_WORKERS=$<TARGET_FILE_DIR:torture_worker>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests")
