/* The test harness: cmocka integration, per-test cleanup, and polling for conditions. */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A test is a function of no arguments. */
typedef void (*test_function)();
#define TEST(function)                                                                             \
    ((struct CMUnitTest){#function, run_test_function, nullptr, tear_down_test,                    \
                         (void *)&(test_function){function}})
void run_test_function(void **state);
int tear_down_test(void **state);

/* Runs an array of TEST()s, or those whose names match the glob in $TEST_FILTER. */
#define run_all_tests(tests) run_filtered_tests(tests, COUNT_OF(tests))
int run_filtered_tests(const struct CMUnitTest *tests, size_t count);

/* Fails the test with a printf-style message. Unlike cmocka's assertions, it prints the message on
 * any thread. */
#define fail_with(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
[[noreturn]] void fail_at(const char *file, int line, const char *pattern, ...) PRINTF_LIKE(3);

#define require(condition) ((condition) ? (void)0 : fail_with("assertion failed: %s", #condition))

#define assert_contains(text, substring) check_contains(text, substring, true, __FILE__, __LINE__)
#define assert_not_contains(text, substring)                                                       \
    check_contains(text, substring, false, __FILE__, __LINE__)
void check_contains(const char *text, const char *substring, bool is_expected, const char *file,
                    int line);

/* ---- Test-scoped resources ---- */

/* Calls cleanup(object) when the test ends, in reverse order of registration. Returns `object`. */
void *defer_cleanup(void (*cleanup)(void *), void *object);

/* Runs and unregisters the most recent cleanup of `object`. */
void run_cleanup(void *object);

void run_all_cleanups();

/* Returns zeroed memory that is freed when the test ends. Use it for state shared with callbacks
 * and threads, because a failed assertion unwinds the test's stack. */
void *allocate_for_test(size_t size);

char *format_string(const char *pattern, ...) PRINTF_LIKE(1);

/* Returns a string of `length` copies of `character`. */
char *repeat_char(char character, size_t length);

/* Creates an empty directory and returns its path. */
const char *create_temp_directory();

/* Writes `text` to a new file and returns its path. */
const char *create_temp_file(const char *text);

/* Reserves a loopback port that no other test can be assigned. Connections to it are refused until
 * a server binds it with SO_REUSEADDR. */
int reserve_port();

/* Like reserve_port(), for `port`. Returns false if it is in use. */
bool reserve_specific_port(int port);

/* Returns a loopback port that drops every SYN, because its accept queue is full. */
int reserve_unresponsive_port();

/* Calls thread_function(argument) on `count` concurrent threads and joins them. */
void run_on_threads(int count, void *(*thread_function)(void *), void *argument);

/* ---- Time ---- */

/* Timeout for events that must happen. It is long because only a failing test reaches it. */
constexpr int TEST_TIMEOUT_MS = 20000;

/* Monotonic time, comparable between processes. */
int64_t now_us();
int64_t now_ms();
void sleep_ms(int64_t ms);

/* Polls until `condition` is true; fails the test on timeout. */
#define wait_until(condition) wait_until_within(TEST_TIMEOUT_MS, condition)
#define wait_until_within(timeout_ms, condition)                                                   \
    for (int64_t wait_deadline_ = now_ms() + (timeout_ms); !(condition);)                          \
    sleep_or_time_out(wait_deadline_, #condition, __FILE__, __LINE__)
void sleep_or_time_out(int64_t deadline_ms, const char *condition, const char *file, int line);

/* Fails the test if `condition` is ever false during the next `duration_ms`. */
#define assert_remains_true(duration_ms, condition)                                                \
    for (int64_t check_end_ = now_ms() + (duration_ms); now_ms() < check_end_; sleep_ms(2))        \
    require(condition)

#endif
