# Host programs, kernels, proxies and credentials as users have them.
add_server_test(credentials)
add_server_test(idle)
add_server_test(proxies ../inspect/inspection.c)

foreach(library nxlock nxlock_static)
  add_executable(compatibility_host_${library} host_program_test.c)
  target_link_libraries(compatibility_host_${library} PRIVATE ${library} test_support)
  set_target_properties(compatibility_host_${library} PROPERTIES ENABLE_EXPORTS ON)
  add_test(NAME compatibility.host_${library} COMMAND compatibility_host_${library})
endforeach()
