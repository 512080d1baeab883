# A consumer project. scripts/check-install copies it out of the checkout and builds it there.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

if(NXLOCK_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(nxlock GIT_REPOSITORY ${NXLOCK_GIT_URL} GIT_TAG ${NXLOCK_GIT_TAG})
  FetchContent_MakeAvailable(nxlock)
else()
  find_package(nxlock 0.1 REQUIRED)
endif()

add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE nxlock::nxlock)
add_executable(consumer_static consumer.c)
target_link_libraries(consumer_static PRIVATE nxlock::nxlock_static)
