/* EVAL and EVALSHA. All servers and schedules share one interpreter, so that each script is
 * compiled once. A server's script cache is a bit set of the scripts that it has received. */
#include "model/command.h"
#include "model/interpreter.h"
#include "protocol/owner_id.h"

#include <lauxlib.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

/* Rejects undefined globals, as Redis does, removes the libraries that the scripts do not use, and
 * hides the real addresses of functions. */
static const char SANDBOX[] =
    "os, io, debug, jit, bit, package, require, print = nil\n"
    "local builtin_tostring, format_function = tostring, redis.format_function\n"
    "redis.format_function = nil\n"
    "function tostring(value)\n"
    "    return type(value) == 'function' and format_function() or builtin_tostring(value)\n"
    "end\n"
    "redis.error_reply = function(text) return { err = text } end\n"
    "local function reject_global(_, name) error('user_script: no global ' .. name) end\n"
    "setmetatable(_G, { __index = reject_global, __newindex = reject_global })";

constexpr int SHA_TEXT_SIZE = 2 * SHA_DIGEST_LENGTH + 1;

typedef struct script {
    char sha[SHA_TEXT_SIZE];
    char *source;
    int function;
} script;

static lua_State *lua;
static script scripts[64];
static size_t script_count;
static const request *current_request;

static void push_reply(const char **cursor)
{
    char type = **cursor;
    const char *line = *cursor + 1;
    const char *end = nullptr;
    int64_t number = 0;
    if (type == '+' || type == '-')
        end = strchr(line, '\r');
    else
        number = parse_decimal(line, &end);
    *cursor = end + 2;
    if (type == ':') {
        lua_pushnumber(lua, (lua_Number)number);
    } else if (type == '+' || type == '-') {
        lua_createtable(lua, 0, 1);
        lua_pushlstring(lua, line, (size_t)(end - line));
        lua_setfield(lua, -2, type == '+' ? "ok" : "err");
    } else if (number < 0) {
        lua_pushboolean(lua, false);
    } else if (type == '$') {
        lua_pushlstring(lua, *cursor, (size_t)number);
        *cursor += number + 2;
    } else {
        lua_createtable(lua, (int)number, 0);
        for (int i = 1; i <= number; i++) {
            push_reply(cursor);
            lua_rawseti(lua, -2, i);
        }
    }
}

/* Runs the command on the Lua stack and pushes its reply. Returns false for an error reply. */
static bool run_command()
{
    static nxl_buffer reply;
    byte_string arguments[MAX_ARGUMENTS];
    request call = *current_request;
    call.arguments = arguments;
    call.count = (size_t)lua_gettop(lua);
    call.reply = &reply;
    call.is_from_script = true;
    luaL_argcheck(lua, call.count >= 1 && call.count <= MAX_ARGUMENTS, 1, "invalid argument count");
    for (size_t i = 0; i < call.count; i++) {
        /* Require strings, because servers format Lua numbers differently. */
        luaL_checktype(lua, (int)i + 1, LUA_TSTRING);
        arguments[i].text = lua_tolstring(lua, (int)i + 1, &arguments[i].length);
    }
    nxl_buffer_clear(&reply);
    request_run(&call);
    nxl_buffer_append(&reply, "", 1);
    const char *cursor = reply.data;
    push_reply(&cursor);
    return *reply.data != '-';
}

static int redis_call(lua_State *state)
{
    return run_command() ? 1 : lua_error(state);
}

static int redis_pcall([[maybe_unused]] lua_State *state)
{
    run_command();
    return 1;
}

static int format_function(lua_State *state)
{
    lua_pushstring(state, current_request->server->function_text);
    return 1;
}

static void compute_sha1(char hex[SHA_TEXT_SIZE], byte_string input)
{
    /* SHA1() would look up the algorithm in each call. */
    static EVP_MD *algorithm;
    if (!algorithm)
        algorithm = EVP_MD_fetch(nullptr, "SHA1", nullptr);
    unsigned char digest[SHA_DIGEST_LENGTH];
    if (!EVP_Digest(input.text, input.length, digest, nullptr, algorithm, nullptr))
        abort();
    nxl_encode_hex(hex, digest, sizeof digest);
}

static int redis_sha1hex(lua_State *state)
{
    char hex[SHA_TEXT_SIZE];
    byte_string input = {};
    input.text = luaL_checklstring(state, 1, &input.length);
    compute_sha1(hex, input);
    lua_pushlstring(state, hex, sizeof hex - 1);
    return 1;
}

static int redis_acl_check_cmd(lua_State *state)
{
    bool is_info = strcmp(luaL_checkstring(state, 1), "INFO") == 0;
    lua_pushboolean(state, !(is_info && current_request->server->denies_info));
    return 1;
}

static void open_interpreter()
{
    static const luaL_Reg REDIS[] = {{"call", redis_call},
                                     {"pcall", redis_pcall},
                                     {"acl_check_cmd", redis_acl_check_cmd},
                                     {"sha1hex", redis_sha1hex},
                                     {"format_function", format_function},
                                     {}};
    lua = interpreter_open();
    luaL_register(lua, "redis", REDIS);
    if (luaL_dostring(lua, SANDBOX))
        abort();
    lua_settop(lua, 0);
}

/* Replies with the field `name` of the table on the stack, if it has one. */
static bool reply_field(request *call, const char *name, const char *type)
{
    lua_getfield(lua, -1, name);
    const char *text = lua_tostring(lua, -1);
    if (text && strstr(text, "user_script"))
        simulation_fail("Lua error in script: %s", text);
    if (text) {
        nxl_buffer_append(call->reply, type, 1);
        reply_line(call, text);
    }
    lua_pop(lua, 1);
    return text != nullptr;
}

/* Replies with the value on the stack, and pops it. */
static void reply_value(request *call)
{
    int type = lua_type(lua, -1);
    size_t length = 0;
    if (type == LUA_TSTRING) {
        const char *text = lua_tolstring(lua, -1, &length);
        nxl_resp_append_bytes(call->reply, text, length);
    } else if (type == LUA_TNUMBER) {
        reply_integer(call->reply, (int64_t)lua_tonumber(lua, -1));
    } else if (type != LUA_TTABLE) {
        reply_line(call, lua_toboolean(lua, -1) ? ":1" : "$-1");
    } else if (!reply_field(call, "err", "-") && !reply_field(call, "ok", "+")) {
        for (bool more = true; more; length += more) {
            lua_rawgeti(lua, -1, (int)length + 1);
            more = !lua_isnil(lua, -1);
            lua_pop(lua, 1);
        }
        nxl_resp_begin_command(call->reply, length);
        for (size_t i = 1; i <= length; i++) {
            lua_rawgeti(lua, -1, (int)i);
            reply_value(call);
        }
    }
    lua_pop(lua, 1);
}

static void set_global_array(const char *name, const byte_string *arguments, size_t count)
{
    lua_pushstring(lua, name);
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushlstring(lua, arguments[i].text, arguments[i].length);
        lua_rawseti(lua, -2, (int)i + 1);
    }
    lua_rawset(lua, LUA_GLOBALSINDEX);
}

static void set_version_number(int number)
{
    lua_getglobal(lua, "redis");
    lua_pushinteger(lua, number);
    lua_setfield(lua, -2, "REDIS_VERSION_NUM");
    lua_pop(lua, 1);
}

/* Calls the function on the stack. */
static void run_function(request *call)
{
    size_t keys = (size_t)request_parse_integer(call, 2);
    set_global_array("KEYS", call->arguments + 3, keys);
    set_global_array("ARGV", call->arguments + 3 + keys, call->count - 3 - keys);
    set_version_number(call->server->software->redis_version_number);
    current_request = call;
    if (lua_pcall(lua, 0, 1, 0) != 0 && !lua_istable(lua, -1)) {
        lua_createtable(lua, 0, 1);
        lua_insert(lua, -2);
        lua_setfield(lua, -2, "err");
    }
    current_request = nullptr;
    reply_value(call);
}

static script *compile_script(byte_string source)
{
    for (size_t i = 0; i < script_count; i++)
        if (strcmp(scripts[i].source, source.text) == 0)
            return &scripts[i];
    if (!lua)
        open_interpreter();
    if (script_count == COUNT_OF(scripts))
        abort();
    script *entry = &scripts[script_count++];
    compute_sha1(entry->sha, source);
    entry->source = memcpy(allocate_zeroed(source.length + 1), source.text, source.length);
    entry->function = interpreter_compile(lua, source);
    return entry;
}

static uint64_t get_script_bit(const script *entry)
{
    return UINT64_C(1) << (entry - scripts);
}

static const script *find_cached_script(const request *call)
{
    for (const script *entry = scripts; entry < scripts + script_count; entry++)
        if (call->server->scripts & get_script_bit(entry) &&
            strcmp(entry->sha, call->arguments[1].text) == 0)
            return entry;
    return nullptr;
}

/* Scripts of the form "return N" differ in every schedule, so they are not compiled. Returns
 * whether `call` was one. */
static bool run_marker_script(request *call)
{
    server *host = call->server;
    const char *argument = call->arguments[1].text;
    constexpr char PREFIX[] = "return ";
    const char *digits = strncmp(argument, PREFIX, strlen(PREFIX)) ? "" : argument + strlen(PREFIX);
    if (*digits && !digits[strspn(digits, "0123456789")]) {
        int64_t marker = strtoll(digits, nullptr, 10);
        if (host->cached_marker_count == MAX_CACHED_MARKERS)
            simulation_fail("%s has cached over %d marker scripts", host->name, MAX_CACHED_MARKERS);
        else
            host->cached_markers[host->cached_marker_count++] = marker;
        reply_integer(call->reply, marker);
        return true;
    }
    for (size_t i = 0; i < host->cached_marker_count; i++) {
        char source[sizeof PREFIX + sizeof "-9223372036854775808"];
        char sha[SHA_TEXT_SIZE] = {};
        int length =
            snprintf(source, sizeof source, "%s%lld", PREFIX, (long long)host->cached_markers[i]);
        compute_sha1(sha, (byte_string){source, (size_t)length});
        if (strcmp(sha, argument) == 0) {
            reply_integer(call->reply, host->cached_markers[i]);
            return true;
        }
    }
    return false;
}

static void handle_eval(request *call)
{
    server *host = call->server;
    size_t keys = (size_t)request_parse_integer(call, 2);
    if (keys > call->count - 3) {
        request_fail_unsupported(call);
        return;
    }
    if (keys && host->redirect && host->redirect(call, call->arguments + 3, keys))
        return;
    if (run_marker_script(call))
        return;
    const script *entry = request_argument_equals(call, 0, "EVAL")
                              ? compile_script(call->arguments[1])
                              : find_cached_script(call);
    if (!entry) {
        reply_line(call, "-NOSCRIPT No matching script. Please use EVAL.");
        return;
    }
    host->scripts |= get_script_bit(entry);
    interpreter_discard_garbage();
    lua_rawgeti(lua, LUA_REGISTRYINDEX, entry->function);
    if (host->script_hook)
        host->script_hook(call, run_function);
    else
        run_function(call);
}

const command SCRIPT_COMMANDS[] = {
    {"EVAL", handle_eval, 3, 0},
    {"EVALSHA", handle_eval, 3, 0},
    {},
};
