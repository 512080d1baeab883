# Tests of <nxlock.hpp>. They are unoptimized, because that halves their compile time.
foreach(name lock recipes)
  add_executable(cpp_${name} ${name}_test.cpp)
  target_link_libraries(cpp_${name} PRIVATE test_support)
  target_compile_options(cpp_${name} PRIVATE -O0)
  add_test(NAME cpp.${name} COMMAND cpp_${name})
endforeach()
