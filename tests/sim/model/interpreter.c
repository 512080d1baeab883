#include "model/interpreter.h"

#include "util/buffer.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

constexpr size_t ARENA_SIZE = 64 << 20;
constexpr size_t ALIGNMENT = 8;

/* A larger limit makes fewer resets, but the arena then exceeds the CPU's cache. */
constexpr size_t MAX_GARBAGE_SIZE = 512 << 10;

alignas(max_align_t) static char arena[ARENA_SIZE];
static size_t used_size;
static nxl_buffer snapshot;

static void *reallocate_in_arena([[maybe_unused]] void *user_data, void *old, size_t old_size,
                                 size_t size)
{
    if (size <= old_size)
        return size ? old : nullptr;
    if (size > ARENA_SIZE - used_size) {
        fprintf(stderr, "a script has allocated more than %zu bytes\n", ARENA_SIZE);
        abort();
    }
    char *block = arena + used_size;
    used_size += (size + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
    return old ? memcpy(block, old, old_size) : block;
}

lua_State *interpreter_open()
{
    lua_State *lua = lua_newstate(reallocate_in_arena, nullptr);
    lua_gc(lua, LUA_GCSTOP, 0);
    luaL_openlibs(lua);
    /* LuaJIT's machine code would be outside the arena. It also aborts a trace at each closure, so
     * these scripts are faster without it. */
    if (luaL_dostring(lua, "if jit then jit.off() end"))
        abort();
    return lua;
}

static int append_bytecode([[maybe_unused]] lua_State *lua, const void *bytes, size_t length,
                           void *bytecode)
{
    nxl_buffer_append(bytecode, bytes, length);
    return 0;
}

/* Uses a separate state, so that the parser's garbage stays out of the snapshot. */
static nxl_buffer compile_to_bytecode(byte_string source)
{
    lua_State *compiler = luaL_newstate();
    nxl_buffer bytecode = {};
    if (luaL_loadbuffer(compiler, source.text, source.length, "@user_script") != 0) {
        fprintf(stderr, "cannot compile a script: %s\n", lua_tostring(compiler, -1));
        abort();
    }
    lua_dump(compiler, append_bytecode, &bytecode);
    lua_close(compiler);
    return bytecode;
}

static void restore_snapshot()
{
    memcpy(arena, snapshot.data, snapshot.length);
    used_size = snapshot.length;
}

int interpreter_compile(lua_State *lua, byte_string source)
{
    if (snapshot.length)
        restore_snapshot();
    nxl_buffer bytecode = compile_to_bytecode(source);
    if (luaL_loadbuffer(lua, bytecode.data, bytecode.length, "@user_script") != 0)
        abort();
    nxl_buffer_free(&bytecode);
    int function = luaL_ref(lua, LUA_REGISTRYINDEX);
    nxl_buffer_clear(&snapshot);
    nxl_buffer_append(&snapshot, arena, used_size);
    if (snapshot.failed)
        abort();
    return function;
}

void interpreter_discard_garbage()
{
    if (used_size - snapshot.length > MAX_GARBAGE_SIZE)
        restore_snapshot();
}
