# Example programs. They use only the public header.
foreach(example basic cached event_loop fenced flash_sale leader metrics once update)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE nxlock::nxlock)
endforeach()

# flash_sale reads and writes its stock counter with hiredis.
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
target_link_libraries(flash_sale PRIVATE PkgConfig::HIREDIS)

# Built only with the tests, so that the library and command need no C++ compiler.
if(BUILD_TESTING)
  add_executable(sale sale.cpp)
  target_link_libraries(sale PRIVATE nxlock::nxlock)
endif()
