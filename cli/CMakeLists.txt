# The nxlock command. It uses only the public header of the library.
add_executable(nxlock_cli
  clock.c
  help.c
  job.c
  main.c
  notify.c
  options.c
  session.c
  signals.c
  commands/acquire.c
  commands/break.c
  commands/cached.c
  commands/doctor.c
  commands/extend.c
  commands/history.c
  commands/list.c
  commands/once.c
  commands/release.c
  commands/run.c
  commands/status.c
  output/json.c
  output/lock_text.c
  output/report.c
  output/table.c
  output/text.c
  output/watch.c
  supervisor/capture.c
  supervisor/child.c
  supervisor/job_control.c
  supervisor/lease_monitor.c
  supervisor/nesting.c
  supervisor/process_info.c
  supervisor/process_tree.c
  supervisor/supervisor.c
  supervisor/terminal.c
  supervisor/watchdog.c
)
target_include_directories(nxlock_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(nxlock_cli PROPERTIES OUTPUT_NAME nxlock)
pkg_check_modules(NXLOCK_JANSSON REQUIRED IMPORTED_TARGET jansson)
target_link_libraries(nxlock_cli PRIVATE nxlock::nxlock_static PkgConfig::NXLOCK_JANSSON)
