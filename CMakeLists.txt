cmake_minimum_required(VERSION 4.4)

file(STRINGS include/nxlock.h version_line REGEX "^#define NXL_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(nxlock VERSION ${version} DESCRIPTION "Distributed locks on Redis" LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/nxlock.h)

if((CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 16) OR
   (CMAKE_C_COMPILER_ID STREQUAL "Clang" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 22))
  message(FATAL_ERROR "nxlock requires GCC 16 or Clang 22, or later, but ${CMAKE_C_COMPILER} is "
    "version ${CMAKE_C_COMPILER_VERSION}. Set CC and configure a new build directory.")
endif()

option(NXL_WERROR "Treat compiler warnings as errors" OFF)
set(NXL_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra $<$<BOOL:${NXL_WERROR}>:-Werror>)
# Some linkers default to DT_RPATH, which LD_LIBRARY_PATH cannot override. This selects DT_RUNPATH.
add_link_options(LINKER:--enable-new-dtags)
if(NXL_SANITIZE)
  add_compile_options(-fsanitize=${NXL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${NXL_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and the benchmark" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  include(GNUInstallDirs)
endif()

add_subdirectory(src)
file(GLOB_RECURSE public_headers CONFIGURE_DEPENDS include/*.h include/*.hpp)
foreach(library nxlock nxlock_static)
  target_sources(${library} PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${public_headers})
endforeach()
set_property(TARGET nxlock APPEND PROPERTY LINK_DEPENDS ${PROJECT_SOURCE_DIR}/src/exports.map)

# As a subproject, only the library is built.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# Only the tests, the benchmark and one example need a C++ compiler; <nxlock.hpp> is header-only.
if(BUILD_TESTING)
  enable_language(CXX)
  set(CMAKE_CXX_STANDARD 23)
  set(CMAKE_CXX_STANDARD_REQUIRED ON)
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
endif()

add_subdirectory(cli)
add_subdirectory(completion)
add_subdirectory(man)
add_subdirectory(examples)
if(BUILD_TESTING)
  file(STRINGS .python-version python_version)
  find_package(Python3 ${python_version} REQUIRED COMPONENTS Interpreter)
  enable_testing()
  include(cmake/header_tests.cmake)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

include(cmake/install.cmake)
include(cmake/package.cmake)
