/* An offset or a step of the client's wall clock does not affect its locks. */
#include "worker_group.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

constexpr int HOUR_S = 3600;

typedef struct worker_state {
    char url[200];
    char clock_path[100];
    time_t real_time;
    _Atomic uint64_t fence;
} worker_state;

/* libfaketime shifts every absolute timer, even on clocks that it does not fake, which a real wall
 * clock step does not do. This definition takes precedence over the preloaded one. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
NXL_API int timerfd_settime(int timer_fd, int flags, const struct itimerspec *new_value,
                            struct itimerspec *old_value)
{
    return (int)syscall(SYS_timerfd_settime, timer_fd, flags, new_value, old_value);
}

/* libfaketime reads the offset from a file at each call. */
static void set_clock_offset(const worker_state *state, int hours)
{
    const char *temp_path = format_string("%s.new", state->clock_path);
    FILE *file = fopen(temp_path, "we");
    require(file && fprintf(file, "%+dh\n", hours) > 0 && fclose(file) == 0);
    require(rename(temp_path, state->clock_path) == 0);
    require(labs(time(nullptr) - state->real_time - (time_t)hours * HOUR_S) < HOUR_S / 2);
}

static void hold_across_clock_steps(void *argument)
{
    worker_state *state = argument;
    set_clock_offset(state, 1);
    nxl_client *client = client_open(state->url);
    nxl_lock *lock = acquire_lock(client, "job", OPTIONS(.lease_ms = 1000));
    state->fence = nxl_fence(lock);

    for (int hours = -1; hours <= 1; hours += 2) {
        set_clock_offset(state, hours);
        assert_remains_true(1100, nxl_is_held(lock) && nxl_remaining_ms(lock) <= 1000);
        int64_t start_ms = now_ms();
        assert_status(try_acquire_and_release_within(client, "job", 100, nullptr), NXL_BUSY);
        assert_in_range(now_ms() - start_ms, 100, TEST_TIMEOUT_MS);
    }
    assert_ok(nxl_release(lock));
}

static void test_wall_clock_steps_have_no_effect()
{
    test_server *server = server_start();
    worker_state *state = allocate_shared(sizeof *state);
    snprintf(state->url, sizeof state->url, "%s", server_get_url(server, ""));
    snprintf(state->clock_path, sizeof state->clock_path, "%s", create_temp_file("+0h\n"));
    state->real_time = time(nullptr);
    const char *environment[] = {format_string("LD_PRELOAD=%s", FAKETIME_LIBRARY),
                                 format_string("FAKETIME_TIMESTAMP_FILE=%s", state->clock_path),
                                 "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", nullptr};
    worker_join(worker_start_with_environment(hold_across_clock_steps, state, environment));

    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    assert_in_range(nxl_fence(lock) - state->fence, 1, INT64_C(1000000) * HOUR_S / 2);
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_wall_clock_steps_have_no_effect),
    };
    return run_all_tests(tests);
}
