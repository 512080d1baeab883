#include "runtime/linux/parking.h"

#include "runtime/linux/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How long a prewoken thread spins, without and with sched_yield(). */
static constexpr nxl_time BUSY_SPIN_US = 10;
static constexpr nxl_time YIELDING_SPIN_US = 100;

/* A yield longer than SLOW_YIELD_THRESHOLD has lost a time slice to other work, which a thread
 * woken from the futex would have preempted. Yielding is then disabled for a backoff period. That
 * starts short, since slow yields also occur on an idle machine, and doubles whenever another
 * occurs within BACKOFF_RESET_INTERVAL of its end. */
static constexpr nxl_time SLOW_YIELD_THRESHOLD = 3 * NXL_MS / 2;
static constexpr nxl_time BACKOFF_RESET_INTERVAL = 5 * NXL_MS;
static constexpr nxl_time MIN_YIELD_BACKOFF = NXL_MS;
static constexpr nxl_time MAX_YIELD_BACKOFF = 500 * NXL_MS;

void nxl_parking_register_thread(nxl_parking *parking, nxl_parked_thread *parked_thread)
{
    size_t row = 0;
    uint32_t used_bits = atomic_load(&parking->rows[0].used_bits);
    while (used_bits == UINT32_MAX && row + 1 < NXL_PARKING_ROWS)
        used_bits = atomic_load(&parking->rows[++row].used_bits);
    /* Two threads may race for the same bit, which only causes a spurious wakeup. */
    uint32_t lowest_free = ~used_bits & (used_bits + 1);
    *parked_thread = (nxl_parked_thread){.row = row, .bit = lowest_free ? lowest_free : 1};
    atomic_fetch_or(&parking->rows[row].used_bits, parked_thread->bit);
}

void nxl_parking_unregister_thread(nxl_parking *parking, const nxl_parked_thread *parked_thread)
{
    atomic_fetch_and(&parking->rows[parked_thread->row].used_bits, ~parked_thread->bit);
}

static void schedule_wakeup(nxl_parking *parking, const nxl_parked_thread *parked_thread)
{
    parking->rows[parked_thread->row].pending_bits |= parked_thread->bit;
    if (parking->pending_row_count <= parked_thread->row)
        parking->pending_row_count = parked_thread->row + 1;
}

void nxl_parking_prewake_thread(nxl_parking *parking, nxl_parked_thread *parked_thread)
{
    schedule_wakeup(parking, parked_thread);
    atomic_store(&parked_thread->is_prewoken, true);
}

void nxl_parking_mark_ready(nxl_parking *parking, nxl_parked_thread *parked_thread)
{
    nxl_parking_unregister_thread(parking, parked_thread);
    schedule_wakeup(parking, parked_thread);
    atomic_store(&parked_thread->woken, true);
}

void nxl_parking_collect_wakeups(nxl_parking *parking, nxl_wake_list *list)
{
    list->rows = parking->pending_row_count;
    for (size_t row = 0; row < list->rows; row++) {
        list->bits[row] = parking->rows[row].pending_bits;
        parking->rows[row].pending_bits = 0;
    }
    parking->pending_row_count = 0;
}

/* Returns false, without yielding, during a backoff period. */
static bool try_yield(nxl_parking *parking, nxl_time start)
{
    nxl_time backoff_end = atomic_load(&parking->yield_backoff_end);
    if (start < backoff_end)
        return false;
    sched_yield();
    nxl_time now = nxl_read_clock();
    if (now - start > SLOW_YIELD_THRESHOLD) {
        nxl_time previous_backoff =
            start - backoff_end < BACKOFF_RESET_INTERVAL ? atomic_load(&parking->yield_backoff) : 0;
        nxl_time backoff =
            nxl_min(nxl_max(2 * previous_backoff, MIN_YIELD_BACKOFF), MAX_YIELD_BACKOFF);
        /* Many threads observe the same slow time slice; only one of them extends the backoff. */
        if (atomic_compare_exchange_strong(&parking->yield_backoff_end, &backoff_end,
                                           now + backoff))
            atomic_store(&parking->yield_backoff, backoff);
    }
    return true;
}

static void spin_wait(nxl_parking *parking, const nxl_parked_thread *parked_thread)
{
    nxl_time start = nxl_read_clock();
    for (nxl_time now = start; !atomic_load(&parked_thread->woken); now = nxl_read_clock())
        if (now - start >= (try_yield(parking, now) ? YIELDING_SPIN_US : BUSY_SPIN_US))
            return;
}

/* Returns false if `deadline` is not NXL_NEVER, and it has passed or a signal has arrived. */
static bool wait_on_futex(atomic_uint *futex, unsigned value, uint32_t bit, nxl_time deadline)
{
    if (deadline == NXL_NEVER) {
        syscall(SYS_futex, futex, FUTEX_WAIT_BITSET_PRIVATE, value, nullptr, nullptr, bit);
        return true;
    }
    /* The futex uses CLOCK_MONOTONIC, which does not count suspend. */
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    nxl_time end =
        now.tv_sec * NXL_SECOND + now.tv_nsec / 1000 + nxl_max(deadline - nxl_read_clock(), 0);
    /* SYS_futex takes longs even where time_t is wider. */
    const long timeout[] = {(long)(end / NXL_SECOND), (long)(end % NXL_SECOND * 1000)};
    return syscall(SYS_futex, futex, FUTEX_WAIT_BITSET_PRIVATE, value, timeout, nullptr, bit) ==
               0 ||
           errno == EAGAIN;
}

bool nxl_parking_park_thread(nxl_parking *parking, nxl_parked_thread *parked_thread,
                             bool yield_first, nxl_time deadline)
{
    atomic_uint *futex = &parking->rows[parked_thread->row].futex;
    if (yield_first)
        try_yield(parking, nxl_read_clock());
    for (;;) {
        unsigned futex_value = atomic_load(futex);
        if (atomic_exchange(&parked_thread->is_prewoken, false))
            spin_wait(parking, parked_thread);
        if (atomic_load(&parked_thread->woken))
            return true;
        if (!wait_on_futex(futex, futex_value, parked_thread->bit, deadline))
            return false;
    }
}

void nxl_parking_wake_threads(nxl_parking *parking, const nxl_wake_list *list)
{
    for (size_t row = 0; row < list->rows; row++) {
        if (!list->bits[row])
            continue;
        atomic_uint *futex = &parking->rows[row].futex;
        atomic_fetch_add(futex, 1);
        syscall(SYS_futex, futex, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, nullptr, nullptr,
                list->bits[row]);
    }
}
