# `cpack` in the build directory builds one .deb of all installed files. It needs dpkg-dev and file.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)
set(CPACK_PACKAGE_CONTACT "The nxlock project" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION
  "A C library with its header, and a command similar to flock(1).")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
# For linking the static library.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "liburiparser-dev, libssl-dev")

include(CPack)
