# The deterministic simulation; see docs/testing.md.
pkg_search_module(LUA51 REQUIRED IMPORTED_TARGET lua5.1 lua-5.1 lua51)

# LuaJIT has the ABI of Lua 5.1, and a faster interpreter. Its static library is faster still.
# Sanitizers do not instrument its stack unwinding.
if(NXL_SANITIZE)
  set(lua_libraries PkgConfig::LUA51)
else()
  find_library(NXLOCK_LUAJIT NAMES libluajit-5.1.a luajit-5.1 REQUIRED)
  set(lua_libraries ${NXLOCK_LUAJIT} m ${CMAKE_DL_LIBS})
endif()

add_library(sim_redis OBJECT
  model/command.c
  model/data.c
  model/interpreter.c
  model/keyspace.c
  model/script.c
  model/server.c
  model/session.c
  model/sorted_set.c
  simulation.c
)
target_include_directories(sim_redis PUBLIC .)
target_include_directories(sim_redis SYSTEM PRIVATE ${LUA51_INCLUDE_DIRS})
target_link_libraries(sim_redis PUBLIC nxlock_objects)

add_library(sim_objects OBJECT
  client.c
  cluster.c
  commands.c
  deployment.c
  eviction.c
  faults.c
  holder_checker.c
  liveness_checker.c
  main.c
  network.c
  proxy.c
  queue_checker.c
  recipe_checker.c
  record_checker.c
  recovery.c
  runner.c
  scenario.c
  schedule.c
  sentinel.c
  single.c
  worker.c
  workload.c
)
target_link_libraries(sim_objects PUBLIC sim_redis)

add_executable(sim)
target_link_libraries(sim PRIVATE sim_objects sim_redis nxlock_objects ${lua_libraries})

# The same simulator with the interpreter that Redis embeds must print the same traces.
if(NOT NXL_SANITIZE)
  add_executable(sim_lua51)
  target_link_libraries(sim_lua51 PRIVATE sim_objects sim_redis nxlock_objects PkgConfig::LUA51)
  add_test(NAME sim.interpreters COMMAND bash -c [[cmp <("$0" -t 1 200) <("$1" -t 1 200)]]
    $<TARGET_FILE:sim> $<TARGET_FILE:sim_lua51>)
endif()

# Sanitizers slow the simulator severalfold, and waiters that poll make the most requests.
set(schedules 400)
if(NXL_SANITIZE)
  set(schedules 200)
endif()
math(EXPR short_schedules "${schedules} / 5")
foreach(deployment single sentinel cluster)
  add_test(NAME sim.${deployment} COMMAND sim -d ${deployment} 1 ${schedules})
endforeach()
foreach(deployment quorum proxy)
  add_test(NAME sim.${deployment} COMMAND sim -d ${deployment} 1 ${short_schedules})
endforeach()
foreach(scenario
    cancellation contention data-loss-in-migration eviction failover failover-without-info
    frozen-primary hold-limits late-requests late-requests-in-migration lost-acquires migration
    mixed-restart-waits policy-change hold-changes weights groups retention retention-with-faults
    retention-with-groups downgrade suspension
    break-in-migration contended-eviction eviction-in-migration ticket-eviction
    failover-with-short-leases contended-policy-change fenced-eviction tickets-in-failover
    release-after-migration scattered-batches end-of-eviction)
  add_test(NAME sim.${scenario} COMMAND sim -s ${scenario} 1 ${short_schedules})
endforeach()

add_test(NAME sim.mutations_apply COMMAND ${PROJECT_SOURCE_DIR}/scripts/mutants --check)

add_server_test(model)
target_link_libraries(sim_model PRIVATE sim_redis nxlock_objects ${lua_libraries})
