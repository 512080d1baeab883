# Compiled once for both libraries. Unit tests link this target to reach the internals.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(nxlock_objects OBJECT ${sources})

# embed_lua(NAME [FORMAT]) compiles protocol/lua/NAME.lua, with the modules that it requires, in as
# nxl_script_NAME. With a format it is nxl_script_NAME_FORMAT, and protocol/lua/FORMAT/ comes first.
file(GLOB_RECURSE lua_files CONFIGURE_DEPENDS protocol/lua/*.lua)
set(lua_module_directories common epoch fast general index queue record)
list(TRANSFORM lua_module_directories PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/protocol/lua/)
list(JOIN lua_module_directories | lua_module_directories)

function(embed_lua name)
  list(JOIN ARGV _ symbol)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/script_${symbol}.c)
  set(embedder ${PROJECT_SOURCE_DIR}/cmake/embed-lua.cmake)
  set(lua ${CMAKE_CURRENT_SOURCE_DIR}/protocol/lua)
  set(constants ${CMAKE_CURRENT_SOURCE_DIR}/protocol/constants.h)
  add_custom_command(OUTPUT ${output} DEPENDS ${lua_files} ${constants} ${embedder} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNAME=${symbol} -DMAIN=${name}.lua -DOUTPUT=${output}
      "-DDIRECTORIES=${lua}/${ARGN}|${lua}|${lua_module_directories}" -DCONSTANTS=${constants}
      -P ${embedder})
  target_sources(nxlock_objects PRIVATE ${output})
endfunction()
embed_lua(cached)
embed_lua(cached redisson)
embed_lua(cached_read)
embed_lua(confirm_epoch)
embed_lua(fenced)
embed_lua(history)
embed_lua(history redisson)
embed_lua(identify_server)
embed_lua(inspect)
embed_lua(inspect redisson)
embed_lua(inspect_epoch)
embed_lua(lock)
embed_lua(lock redisson)
embed_lua(revoke)
embed_lua(revoke redisson)
embed_lua(update)

pkg_check_modules(NXLOCK_DEPS REQUIRED IMPORTED_TARGET GLOBAL liburiparser libssl libcrypto)
find_path(NXLOCK_UTHASH_DIR uthash.h REQUIRED)
set(dependencies PkgConfig::NXLOCK_DEPS Threads::Threads)

set_target_properties(nxlock_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(nxlock_objects PUBLIC HASH_NONFATAL_OOM=1)
target_include_directories(nxlock_objects PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_include_directories(nxlock_objects SYSTEM PUBLIC ${NXLOCK_UTHASH_DIR})
target_link_libraries(nxlock_objects PUBLIC ${dependencies})

add_library(nxlock SHARED $<TARGET_OBJECTS:nxlock_objects>)
add_library(nxlock_static STATIC $<TARGET_OBJECTS:nxlock_objects>)
foreach(library nxlock nxlock_static)
  add_library(nxlock::${library} ALIAS ${library})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME nxlock)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE "$<BUILD_INTERFACE:${dependencies}>")
endforeach()

# nodelete: a name look-up that nobody waits for may still be running our code after dlclose().
set_target_properties(nxlock PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(nxlock PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
