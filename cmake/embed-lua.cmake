# Turns a Lua script into C: `const nxl_script nxl_script_<NAME>`, with its text and its SHA-1.
#
#   cmake -DNAME=lock -DMAIN=lock.lua "-DDIRECTORIES=a|b" -DCONSTANTS=constants.h \
#     -DOUTPUT=lock.c -P embed-lua.cmake
#
# Redis has no modules, so each require("x") is replaced by the text of x.lua, from the first of
# DIRECTORIES that has it. A module runs when, and each time, that expression is evaluated.
#
# Each NXL_* name is replaced by its value in the header CONSTANTS. NXL_NAME becomes a number, which
# for a character constant is its byte value, and "NXL_NAME" becomes a string.
string(REPLACE "|" ";" DIRECTORIES "${DIRECTORIES}")

function(read_lua file result)
    find_file(path "${file}" PATHS ${DIRECTORIES} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE
              REQUIRED)
    file(READ "${path}" text)
    # Comments and indentation would only make every EVAL longer.
    string(REGEX REPLACE "\n *--[^\n]*" "" text "\n${text}")
    string(REGEX REPLACE "\n[\n ]*" "\n" text "${text}")
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

read_lua("${MAIN}" source)
while(source MATCHES "require\\(\"([a-z_]+)\"\\)")
    set(module "${CMAKE_MATCH_1}")
    read_lua("${module}.lua" body)
    # A module that is a single function needs no wrapper, which saves a closure on every call.
    if(body MATCHES "^\nreturn (function.*)$")
        set(expression "(${CMAKE_MATCH_1})")
    else()
        set(expression "(function()${body}end)()")
    endif()
    string(REPLACE "require(\"${module}\")" "${expression}" source "${source}")
endwhile()

file(READ "${CONSTANTS}" header)
while(source MATCHES "NXL_[A-Za-z0-9_]*")
    set(constant "${CMAKE_MATCH_0}")
    if(header MATCHES "\nconstexpr [a-z0-9_ ]+ ${constant} = (-?[0-9]+);")
        set(text "${CMAKE_MATCH_1}")
        set(number "${CMAKE_MATCH_1}")
    elseif(header MATCHES "\nconstexpr char ${constant} = '([^\"\\])';")
        set(text "${CMAKE_MATCH_1}")
        string(HEX "${text}" hex)
        math(EXPR number "0x${hex}")
    else()
        message(FATAL_ERROR "${MAIN} or one of its modules uses ${constant}, which ${CONSTANTS} "
                            "does not define as a decimal integer or a character")
    endif()
    string(REPLACE "\"${constant}\"" "\"${text}\"" source "${source}")
    # The parentheses keep a negative number after a minus sign from starting a comment.
    string(REGEX REPLACE "${constant}([^A-Za-z0-9_]|$)" "(${number})\\1" source "${source}")
endwhile()

string(SHA1 sha "${source}")
string(HEX "${source}" bytes)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE "${OUTPUT}" "/* Generated from ${MAIN}. */
#include \"protocol/resp.h\"
static const char SOURCE[] = {${bytes} 0};
const nxl_script nxl_script_${NAME} = {SOURCE, \"${sha}\"};
")
