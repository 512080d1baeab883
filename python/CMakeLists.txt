# The extension module nxlock._native. This is the top-level project under pip, and a subdirectory
# of the tests otherwise.
cmake_minimum_required(VERSION 4.4)
project(nxlock_python LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(.. nxlock EXCLUDE_FROM_ALL)
endif()

find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
nanobind_add_module(nxlock_python NB_SUPPRESS_WARNINGS NOMINSIZE
  native/call.cpp native/client.cpp native/inspection.cpp native/locks.cpp native/module.cpp
  native/options.cpp native/recipes.cpp native/tickets.cpp)
target_compile_features(nxlock_python PRIVATE cxx_std_23)
target_link_libraries(nxlock_python PRIVATE nxlock::nxlock_static)
# The module must not depend on the compiler's libstdc++, or bind to a loaded libnxlock.
target_link_options(nxlock_python PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
set_target_properties(nxlock_python PROPERTIES OUTPUT_NAME _native)

if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS nxlock_python LIBRARY DESTINATION nxlock COMPONENT python)
endif()
