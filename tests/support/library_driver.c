/* library_driver URL
 *
 * Runs library calls on one client for library_client.py, each on its own thread. It uses only the
 * API of version 0.1, so that it also builds against that version.
 *
 *   request   ID COMMAND NAME HANDLE WAIT_MS DURATION_MS TEXT      ("-" is an empty string)
 *   reply     ID STATUS TIME_US NUMBER TEXT
 *
 * The handle of a lock is the ID of the request that acquired it. TIME_US is CLOCK_BOOTTIME after
 * the call. The reply's TEXT is the call's result, or the error message. */
#include <nxlock.h>

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

constexpr size_t MAX_REQUEST_COUNT = 65536;
constexpr size_t MAX_NAME_COUNT = 16;
constexpr int PERMIT_COUNT = 2;
constexpr int ONCE_RETRY_INTERVAL_US = 50'000;

typedef struct driver_call {
    size_t id;
    const char *command;
    char *name;
    size_t handle;
    int64_t wait_ms;
    int64_t duration_ms;
    const char *text;
    nxl_options options;
    uint64_t result_number;
    char result_text[NXL_ID_SIZE];
} driver_call;

static const char *url;
static nxl_client *_Atomic client;
static nxl_lock *_Atomic locks[MAX_REQUEST_COUNT];

static int64_t get_time_us()
{
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
}

static void store_lock(driver_call *call, nxl_lock *lock)
{
    locks[call->id] = lock;
    call->result_number = lock ? nxl_fence(lock) : 0;
}

static void store_value(driver_call *call, const nxl_value *value)
{
    if (value)
        (void)snprintf(call->result_text, sizeof call->result_text, "%s", value->data);
    nxl_value_free(value);
}

static nxl_status call_open([[maybe_unused]] driver_call *call)
{
    nxl_client *new_client = nullptr;
    nxl_status status = nxl_client_open(url, &new_client);
    client = new_client;
    return status;
}

/* `name` is a comma-separated list. `text` is a comma-separated list of options. */
static nxl_status call_acquire(driver_call *call)
{
    call->options.shared = strstr(call->text, "shared");
    call->options.strict_order = strstr(call->text, "strict_order");
    call->options.permits = strstr(call->text, "permits") ? PERMIT_COUNT : 0;
#ifdef NXL_WEIGHT_MAX
    call->options.weight = strstr(call->text, "weight") ? PERMIT_COUNT : 0;
#endif
#ifdef NXL_RETAINED_LABEL_MAX
    call->options.retain_ms = strstr(call->text, "retain") ? call->duration_ms : 0;
#endif
    call->options.min_hold_ms = strstr(call->text, "min_hold") ? call->duration_ms : 0;
    const char *names[MAX_NAME_COUNT];
    size_t name_count = 0;
    while (call->name && name_count < MAX_NAME_COUNT)
        names[name_count++] = strsep(&call->name, ",");
    nxl_lock *lock = nullptr;
    nxl_status status =
        nxl_acquire_all(client, names, name_count, call->wait_ms, &call->options, &lock);
    if (lock && strstr(call->text, "suspend"))
        (void)raise(SIGSTOP);
    store_lock(call, lock);
    return status;
}

static nxl_status call_release(driver_call *call)
{
    return nxl_release(locks[call->handle]);
}

static nxl_status call_downgrade(driver_call *call)
{
    return nxl_downgrade(locks[call->handle]);
}

/* The result is a lower bound of the hold's deadline. */
static nxl_status call_get_deadline(driver_call *call)
{
    int64_t start_us = get_time_us();
    int64_t remaining_ms = nxl_remaining_ms(locks[call->handle]);
    call->result_number = (uint64_t)(start_us + remaining_ms * 1000);
    return remaining_ms || nxl_lock_loss(locks[call->handle]) == NXL_LOSS_NONE ? NXL_OK : NXL_LOST;
}

static nxl_status call_ticket_acquire(driver_call *call)
{
    nxl_status status = nxl_ticket_acquire(client, call->name, call->wait_ms, call->duration_ms,
                                           nullptr, call->result_text);
    call->result_number = nxl_ticket_fence(call->result_text);
    return status;
}

static nxl_status call_ticket_extend(driver_call *call)
{
    return nxl_ticket_extend(client, call->name, call->text, call->duration_ms);
}

static nxl_status call_ticket_release(driver_call *call)
{
    return nxl_ticket_release(client, call->name, call->text);
}

static nxl_status call_ticket_hold(driver_call *call)
{
    nxl_lock *lock = nullptr;
    nxl_status status = nxl_ticket_hold(client, call->name, call->text, &call->options, &lock);
    store_lock(call, lock);
    return status;
}

/* Retries for `wait_ms`. `duration_ms` is both the window and the lease. */
static nxl_status call_once_begin(driver_call *call)
{
    int64_t deadline_us = get_time_us() + call->wait_ms * 1000;
    nxl_lock *lock = nullptr;
    nxl_status status;
    while (
        (status = nxl_once_begin(client, call->name, call->duration_ms, &call->options, &lock)) &&
        status != NXL_INVALID && get_time_us() < deadline_us)
        usleep(ONCE_RETRY_INTERVAL_US);
    store_lock(call, lock);
    return status;
}

static nxl_status call_once_commit(driver_call *call)
{
    return nxl_once_commit(locks[call->handle]);
}

static nxl_status call_cached_get(driver_call *call)
{
    nxl_cached_options options = NXL_CACHED_OPTIONS_INIT;
    options.lock = &call->options;
    const nxl_value *value = nullptr;
    nxl_lock *lock = nullptr;
    nxl_status status = nxl_cached_get(client, call->name, call->wait_ms, &options, &value, &lock);
    store_lock(call, lock);
    store_value(call, value);
    return status;
}

static nxl_status call_cached_put(driver_call *call)
{
    return nxl_cached_put(locks[call->handle], call->text, strlen(call->text), call->duration_ms,
                          nullptr);
}

static nxl_status call_cached_invalidate(driver_call *call)
{
    return nxl_cached_invalidate(client, call->name, nullptr, 0);
}

static nxl_status call_fenced_set(driver_call *call)
{
    return nxl_fenced_set(client, call->name, nxl_fence(locks[call->handle]), call->text,
                          strlen(call->text), nullptr);
}

static nxl_status call_fenced_delete(driver_call *call)
{
    return nxl_fenced_delete(client, call->name, nxl_fence(locks[call->handle]), nullptr);
}

static bool replace_value([[maybe_unused]] const nxl_value *old, nxl_draft *draft, void *user_data)
{
    const driver_call *call = user_data;
    return nxl_draft_set(draft, call->text, strlen(call->text)) == NXL_OK;
}

static nxl_status call_update(driver_call *call)
{
    return nxl_update(client, call->name, call->wait_ms, replace_value, call);
}

static nxl_status call_break(driver_call *call)
{
    nxl_break_options options = NXL_BREAK_OPTIONS_INIT;
    options.now = strcmp(call->text, "now") == 0;
    return nxl_break(client, call->name, &options, nullptr);
}

/* The results are the number of waiters and the lock's kind. */
static nxl_status call_inspect(driver_call *call)
{
    const nxl_state *state = nullptr;
    nxl_status status = nxl_inspect(client, call->name, &state);
    if (state) {
        call->result_number = state->waiter_count;
        (void)snprintf(call->result_text, sizeof call->result_text, "%s",
                       nxl_kind_name(state->kind));
    }
    nxl_state_free(state);
    return status;
}

static bool count_lock([[maybe_unused]] const nxl_state *state, void *user_data)
{
    ((driver_call *)user_data)->result_number++;
    return true;
}

static nxl_status call_list(driver_call *call)
{
    return nxl_list(client, nullptr, count_lock, call);
}

static const struct {
    const char *name;
    nxl_status (*run)(driver_call *call);
} COMMANDS[] = {
    {"open", call_open},
    {"acquire", call_acquire},
    {"release", call_release},
    {"downgrade", call_downgrade},
    {"get_deadline", call_get_deadline},
    {"ticket_acquire", call_ticket_acquire},
    {"ticket_extend", call_ticket_extend},
    {"ticket_release", call_ticket_release},
    {"ticket_hold", call_ticket_hold},
    {"once_begin", call_once_begin},
    {"once_commit", call_once_commit},
    {"cached_get", call_cached_get},
    {"cached_put", call_cached_put},
    {"cached_invalidate", call_cached_invalidate},
    {"fenced_set", call_fenced_set},
    {"fenced_delete", call_fenced_delete},
    {"update", call_update},
    {"break", call_break},
    {"inspect", call_inspect},
    {"list", call_list},
};

static nxl_status run_call(driver_call *call)
{
    for (size_t i = 0; i < sizeof COMMANDS / sizeof *COMMANDS; i++)
        if (strcmp(COMMANDS[i].name, call->command) == 0)
            return COMMANDS[i].run(call);
    errx(1, "unknown command \"%s\"", call->command);
}

static char *read_word(char **line)
{
    char *word = strsep(line, " \n");
    if (!word)
        errx(1, "a request has too few fields");
    return strcmp(word, "-") == 0 ? word + 1 : word;
}

/* Takes ownership of `line`. */
static void *serve_request(void *line)
{
    char *cursor = line;
    driver_call call = {.options = NXL_OPTIONS_INIT};
    call.id = strtoul(read_word(&cursor), nullptr, 10);
    call.command = read_word(&cursor);
    call.name = read_word(&cursor);
    call.handle = strtoul(read_word(&cursor), nullptr, 10);
    call.wait_ms = strtoll(read_word(&cursor), nullptr, 10);
    call.options.lease_ms = call.duration_ms = strtoll(read_word(&cursor), nullptr, 10);
    call.text = read_word(&cursor);
    if (call.id >= MAX_REQUEST_COUNT || call.handle >= MAX_REQUEST_COUNT)
        errx(1, "ID and HANDLE must be below %zu", MAX_REQUEST_COUNT);
    /* The test orders calls through the pipes. This counter orders their memory accesses too. */
    static _Atomic unsigned long event_count;
    atomic_fetch_add(&event_count, 1);
    nxl_status status = run_call(&call);
    atomic_fetch_add(&event_count, 1);
    dprintf(STDOUT_FILENO, "%zu %s %" PRId64 " %" PRIu64 " %s\n", call.id, nxl_status_name(status),
            get_time_us(), call.result_number,
            status == NXL_OK ? call.result_text : nxl_last_error());
    free(line);
    return nullptr;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(1, "usage: library_driver URL");
    url = argv[1];
    for (char line[2 * NXL_NAME_MAX]; fgets(line, sizeof line, stdin);) {
        char *copy = strdup(line);
        pthread_t thread;
        if (!copy || pthread_create(&thread, nullptr, serve_request, copy) != 0)
            errx(1, "cannot start a thread");
        pthread_detach(thread);
    }
    _exit(0);
}
