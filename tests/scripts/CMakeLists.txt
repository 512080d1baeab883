# The generated Lua scripts on a real server, without the C library.
find_package(Python3 3.15 REQUIRED COMPONENTS Interpreter)
add_test(NAME scripts.fast_path
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/fast_path_test.py)
set_tests_properties(scripts.fast_path PROPERTIES
  ENVIRONMENT LOCK_SCRIPT=${PROJECT_BINARY_DIR}/src/script_lock.c TIMEOUT 120)
add_test(NAME scripts.cost COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/cost_test.py)
set_tests_properties(scripts.cost PROPERTIES
  ENVIRONMENT SCRIPT_DIRECTORY=${PROJECT_BINARY_DIR}/src TIMEOUT 120)
