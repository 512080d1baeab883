# The nxlock worker of scripts/interop. Those tests need Java, Go and Node.js, so ctest omits them.
add_executable(interop_worker workers/c/worker.c)
target_link_libraries(interop_worker PRIVATE nxlock::nxlock)
