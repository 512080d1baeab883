# Allocation failures, exhausted file descriptors and threads, and malformed server replies.
pkg_check_modules(HIREDIS REQUIRED hiredis)
cmake_path(GET HIREDIS_LINK_LIBRARIES PARENT_PATH hiredis_directory)
find_library(NXL_STATIC_HIREDIS libhiredis.a PATHS ${hiredis_directory} NO_DEFAULT_PATH)
if(NOT NXL_STATIC_HIREDIS)
  message(WARNING "The fault injection tests are skipped: ${hiredis_directory} has no libhiredis.a")
  return()
endif()

set(wrap_options
  asprintf calloc free malloc mmap64 pthread_create realloc reallocarray strdup strndup vasprintf)
list(TRANSFORM wrap_options PREPEND LINKER:--wrap=)

add_library(fault_injection_helpers OBJECT injector.c mock_server.c sweep.c)
target_link_libraries(fault_injection_helpers PRIVATE test_support)

# --wrap applies only to statically linked code, so nxlock and hiredis are linked statically.
# test_support is linked by file name to omit its shared library dependencies.
foreach(name locks malformed_replies recipes resource_limits topologies)
  add_executable(fault_injection_${name} ${name}_test.c $<TARGET_OBJECTS:fault_injection_helpers>)
  target_include_directories(fault_injection_${name} PRIVATE ..)
  target_link_libraries(fault_injection_${name} PRIVATE
    $<TARGET_FILE:test_support> ${NXL_STATIC_HIREDIS} nxlock_objects PkgConfig::CMOCKA)
  target_link_options(fault_injection_${name} PRIVATE ${wrap_options})
  add_test(NAME fault_injection.${name} COMMAND fault_injection_${name})
endforeach()

# The longest test starts first.
set_tests_properties(fault_injection.locks PROPERTIES COST 1000)
