/* The Lua state that all servers and schedules share. Its heap is an arena that is never collected:
 * between scripts it is reset to a snapshot, since a script leaves no state behind. */
#ifndef SIM_MODEL_INTERPRETER_H
#define SIM_MODEL_INTERPRETER_H

#include "model/keyspace.h"

#include <lua.h>

/* Creates the state with the standard libraries. Call it once. */
lua_State *interpreter_open();

/* Compiles `source`, and returns the function's index in the registry. Aborts on a syntax error.
 * Changes to the state are permanent only if they precede the first call. */
int interpreter_compile(lua_State *lua, byte_string source);

/* May reset the state to the last snapshot. The Lua stack must be empty. */
void interpreter_discard_garbage();

#endif
