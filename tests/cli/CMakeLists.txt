# End-to-end tests of the command. Each test_*.py is a program that starts its own servers.
find_package(Python3 3.15 REQUIRED COMPONENTS Interpreter)

file(GLOB programs CONFIGURE_DEPENDS test_*.py)
foreach(program IN LISTS programs)
  cmake_path(GET program STEM name)
  string(REPLACE "test_" "cli_" name ${name})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${program})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT NXLOCK=$<TARGET_FILE:nxlock_cli> TIMEOUT 240)
endforeach()

set(cli ${PROJECT_SOURCE_DIR}/cli)
add_executable(cli_tree_driver
  tree_driver.c ${cli}/clock.c ${cli}/supervisor/process_info.c ${cli}/supervisor/process_tree.c)
target_include_directories(cli_tree_driver PRIVATE ${cli})
set_property(TEST cli_process_tree APPEND PROPERTY
  ENVIRONMENT TREE_DRIVER=$<TARGET_FILE:cli_tree_driver>)
