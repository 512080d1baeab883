/* nxlock in a program that has its own hiredis, on a kernel without MADV_WIPEONFORK. The program
 * exports both replacements, so the shared library would bind to them too. */
#include "support/support.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int hiredis_call_count;
static atomic_int rejected_advice_count;

/* The test harness uses hiredis too, so the call is forwarded. */
[[gnu::visibility("default")]] redisReader *redisReaderCreate()
{
    hiredis_call_count++;
    return ((typeof(&redisReaderCreate))dlsym(RTLD_NEXT, "redisReaderCreate"))();
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): they are reserved. */
[[gnu::visibility("default")]] int madvise(void *address, size_t length, int advice)
{
    if (advice != MADV_WIPEONFORK)
        return (int)syscall(SYS_madvise, address, length, advice);
    rejected_advice_count++;
    errno = EINVAL;
    return -1;
}

static void test_hiredis_of_program_is_not_called()
{
    test_server *server = server_start();
    hiredis_call_count = 0;
    assert_ok(try_acquire_and_release(client_open_default(server), "job", nullptr));
    assert_int_equal(hiredis_call_count, 0);
}

/* _Fork() runs no pthread_atfork() handler. */
static void test_inherited_lock_is_inert_without_wipeonfork()
{
    test_server *server = server_start();
    nxl_lock *lock = acquire_lock(client_open_default(server), "job", nullptr);
    require(rejected_advice_count > 0);
    pid_t (*const fork_functions[])() = {fork, _Fork};
    for (size_t i = 0; i < COUNT_OF(fork_functions); i++) {
        pid_t child = fork_functions[i]();
        if (child == 0)
            _exit(nxl_is_held(lock));
        int wait_status = -1;
        require(waitpid(child, &wait_status, 0) == child && wait_status == 0);
    }
    require(nxl_is_held(lock));
    assert_ok(nxl_release(lock));
}

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(test_hiredis_of_program_is_not_called),
        TEST(test_inherited_lock_is_inert_without_wipeonfork),
    };
    return run_all_tests(tests);
}
