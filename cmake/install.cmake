# Installation rules. No installed file contains the prefix, so the installed tree is relocatable.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/nxlock)
set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)

# Users of the static library link its dependencies, but need none of their headers or .pc files.
target_link_libraries(nxlock_static INTERFACE
  "$<INSTALL_INTERFACE:${NXLOCK_DEPS_LDFLAGS};-pthread>")
list(JOIN NXLOCK_DEPS_STATIC_LDFLAGS " " private_libraries)

# INCLUDES is for consumers whose CMake predates file sets (3.23).
install(TARGETS nxlock nxlock_static EXPORT nxlock FILE_SET HEADERS
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE TYPE DOC RENAME copyright)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(nxlock_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS nxlock_cli)

# find_package(nxlock)
install(EXPORT nxlock NAMESPACE nxlock:: FILE nxlockConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(nxlockConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/nxlockConfigVersion.cmake DESTINATION ${package_dir})

# pkg-config
file(RELATIVE_PATH pkgconfig_to_include ${pkgconfig_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/nxlock.pc.in nxlock.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/nxlock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
