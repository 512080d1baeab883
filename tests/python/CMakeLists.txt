# Tests of the Python package. scripts/test sets NXL_PYTHON. A sanitized module cannot be loaded
# into an uninstrumented interpreter.
set(NXL_PYTHON "" CACHE FILEPATH "A Python interpreter with the packages of requirements.txt")
if(NOT NXL_PYTHON OR NXL_SANITIZE)
  return()
endif()

enable_language(CXX)
set(Python_EXECUTABLE ${NXL_PYTHON})
add_subdirectory(${PROJECT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/python)

# An importable package: the extension module, and links to the Python sources.
set(package_parent ${PROJECT_BINARY_DIR}/python/package)
set_target_properties(nxlock_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_parent}/nxlock)
file(MAKE_DIRECTORY ${package_parent}/nxlock)
file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/nxlock/*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package_parent}/nxlock/${name} SYMBOLIC)
endforeach()

set(environment PYTHONPATH=${package_parent} PYTHONDONTWRITEBYTECODE=1)
file(GLOB test_files CONFIGURE_DEPENDS test_*.py)
foreach(test_file IN LISTS test_files)
  cmake_path(GET test_file STEM name)
  string(REPLACE "test_" "python_" name ${name})
  add_test(NAME ${name} COMMAND ${NXL_PYTHON} -m pytest -q -p no:cacheprovider
    -p nxlock.pytest_plugin ${test_file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()

foreach(language c cpp)
  add_executable(contender_${language} contender.${language})
  target_link_libraries(contender_${language} PRIVATE nxlock::nxlock)
endforeach()
target_compile_features(contender_cpp PRIVATE cxx_std_23)
target_compile_options(contender_cpp PRIVATE -O0)
set_property(TEST python_languages APPEND PROPERTY ENVIRONMENT NXLOCK=$<TARGET_FILE:nxlock_cli>
  CONTENDER_C=$<TARGET_FILE:contender_c> CONTENDER_CPP=$<TARGET_FILE:contender_cpp>)
