# One executable per module, linked to the library's internal objects. None needs a Redis server.
foreach(module
  topology
  environment
  overload
  reply_reader
  socket
  text
  url
)
  add_executable(unit_${module} ${module}_test.c)
  target_link_libraries(unit_${module} PRIVATE nxlock_objects PkgConfig::CMOCKA)
  add_test(NAME unit.${module} COMMAND unit_${module})
endforeach()
