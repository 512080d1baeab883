# Status, list, history, break and doctor, through the public API, on real servers.
foreach(name break doctor history list many_holders status topologies)
  add_server_test(${name} inspection.c)
endforeach()
target_compile_definitions(inspect_doctor PRIVATE
  LUA_DIRECTORY="${PROJECT_SOURCE_DIR}/src/protocol/lua")
