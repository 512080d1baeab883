/* A worker's record of its holds, in a memory-mapped file so that SIGKILL loses no entry.
 * checker.py reads it. Times are microseconds on a clock that all processes share. */
#ifndef TORTURE_HISTORY_H
#define TORTURE_HISTORY_H

#include <nxlock.h>
#include <stdatomic.h>

/* Values of written_value other than a counter value. 0 means that no write was attempted. */
constexpr int64_t WRITE_UNKNOWN = -1;
constexpr int64_t WRITE_REJECTED = -2;

typedef struct history_entry {
    int64_t requested_us;
    int64_t granted_us;
    /* The latest expiry that nxl_remaining_ms() reported, or an earlier release or loss. */
    _Atomic int64_t expires_us;
    uint64_t fence;
    _Atomic int64_t written_value; /* the value written to the name's counter, or WRITE_* */
    int32_t name;
    int16_t permits;
    _Atomic char mode; /* Written last: x (exclusive), s (shared), p (permit), d (downgraded). */
    bool lost;
} history_entry;

/* `path` must be an existing, empty file. */
void history_open(const char *path);

/* Returns true if the file, which has a fixed size, is almost full. */
bool history_is_full();

/* Records the number of allocated heap bytes. */
void history_record_heap_size();

/* Appends a copy of *fields, with the current time as granted_us and the expiry of `lock`. */
history_entry *history_add_entry(const history_entry *fields, char mode, const nxl_lock *lock);

/* Records the current expiry of `lock`. Returns true if it is still held. */
bool history_update_expiry(history_entry *entry, const nxl_lock *lock);

/* Records the end of the hold. Call it immediately before the release. */
void history_end_hold(history_entry *entry);

#endif
