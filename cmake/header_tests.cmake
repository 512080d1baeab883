# The library is C23, but programs include its header as C11 or C++17. The source file also expands
# the header's initializer macros.
function(add_header_test language standard)
  add_test(NAME header.${standard}
    COMMAND ${CMAKE_C_COMPILER} -x ${language} -std=${standard} -fsyntax-only -pedantic-errors
      -Wall -Wextra -Werror -I${PROJECT_SOURCE_DIR}/include
      ${PROJECT_SOURCE_DIR}/tests/install/consumer.c)
endfunction()

add_header_test(c c11)
add_header_test(c++ c++17)
