/* Parks threads, and wakes many of them with one system call.
 *
 * One reply often completes dozens of calls. If their threads were woken individually, each could
 * preempt the waking thread, which halves throughput. Each parked thread is therefore assigned one
 * bit of a shared futex, and they are woken together with FUTEX_WAKE_BITSET. */
#ifndef NXL_RUNTIME_LINUX_PARKING_H
#define NXL_RUNTIME_LINUX_PARKING_H

#include "util/time.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Each row is one futex with 32 bits. Further threads share a bit, which causes spurious
 * wakeups. */
constexpr size_t NXL_PARKING_ROWS = 64;

/* Zero-initialize it. */
typedef struct nxl_parking {
    struct {
        atomic_uint futex;
        atomic_uint used_bits;
        uint32_t pending_bits;
    } rows[NXL_PARKING_ROWS];
    size_t pending_row_count;           /* rows from this index on have no pending bits */
    _Atomic nxl_time yield_backoff_end; /* no thread yields before this time */
    _Atomic nxl_time yield_backoff;
} nxl_parking;

typedef struct nxl_parked_thread {
    atomic_bool woken;
    atomic_bool is_prewoken;
    size_t row;
    uint32_t bit;
} nxl_parked_thread;

typedef struct nxl_wake_list {
    size_t rows;
    uint32_t bits[NXL_PARKING_ROWS];
} nxl_wake_list;

void nxl_parking_register_thread(nxl_parking *parking, nxl_parked_thread *parked_thread);

/* These four require the client mutex. A prewoken thread spins briefly, expecting to be marked
 * ready. Once it is marked ready, it may return and invalidate `parked_thread` at any time. */
void nxl_parking_prewake_thread(nxl_parking *parking, nxl_parked_thread *parked_thread);
void nxl_parking_mark_ready(nxl_parking *parking, nxl_parked_thread *parked_thread);
void nxl_parking_unregister_thread(nxl_parking *parking, const nxl_parked_thread *parked_thread);
void nxl_parking_collect_wakeups(nxl_parking *parking, nxl_wake_list *list);

/* Call these two after unlocking the client mutex. With `yield_first`, the thread calls
 * sched_yield() before it blocks, since it may be marked ready in the meantime. Unless
 * `deadline` is NXL_NEVER, it returns false, still registered, at that time or after a signal. */
[[nodiscard]] bool nxl_parking_park_thread(nxl_parking *parking, nxl_parked_thread *parked_thread,
                                           bool yield_first, nxl_time deadline);
void nxl_parking_wake_threads(nxl_parking *parking, const nxl_wake_list *list);

#endif
