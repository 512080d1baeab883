# Exclusion and availability when a server loses its state. Each *_test.py runs its scenarios
# concurrently; see support/scenario.py.
add_executable(library_driver ../support/library_driver.c)
target_link_libraries(library_driver PRIVATE nxlock::nxlock Threads::Threads)

# The server loads it, and has no sanitizer runtime.
add_library(clock_offset MODULE clock_offset.c)
target_compile_options(clock_offset PRIVATE -fno-sanitize=all)
target_link_options(clock_offset PRIVATE -fno-sanitize=all)

set(environment
  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
  NXLOCK=$<TARGET_FILE:nxlock_cli>
  LIBRARY_DRIVER=$<TARGET_FILE:library_driver>
  CLOCK_OFFSET_LIBRARY=$<TARGET_FILE:clock_offset>)
file(GLOB programs CONFIGURE_DEPENDS *_test.py)
foreach(program IN LISTS programs)
  cmake_path(GET program STEM name)
  string(REGEX REPLACE "(.*)_test" "state_loss.\\1" name ${name})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${program})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" PROCESSORS 2)
endforeach()
