pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_subdirectory(support)
add_subdirectory(unit)
add_subdirectory(lock)
add_subdirectory(recipes)
add_subdirectory(cli)
add_subdirectory(tls)
add_subdirectory(sim)
