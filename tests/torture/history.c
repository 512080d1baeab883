#include "history.h"

#include "support/harness.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr long CAPACITY = 1 << 22;
/* For the iterations that are in progress when history_is_full() becomes true. */
constexpr long RESERVED_ENTRY_COUNT = 1024;

static_assert(sizeof(history_entry) == 48, "the layout must match ENTRY in checker.py");

static struct {
    atomic_long entry_count;
    atomic_size_t heap_bytes;
    history_entry entries[CAPACITY];
} *file;

void history_open(const char *path)
{
    int descriptor = open(path, O_RDWR);
    require(descriptor >= 0 && ftruncate(descriptor, sizeof *file) == 0);
    file = mmap(nullptr, sizeof *file, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    require(file != MAP_FAILED);
    close(descriptor);
}

bool history_is_full()
{
    return file->entry_count > CAPACITY - RESERVED_ENTRY_COUNT;
}

void history_record_heap_size()
{
    struct mallinfo2 heap = mallinfo2();
    file->heap_bytes = heap.uordblks + heap.hblkhd;
}

history_entry *history_add_entry(const history_entry *fields, char mode, const nxl_lock *lock)
{
    history_entry *entry = &file->entries[file->entry_count++];
    entry->requested_us = fields->requested_us;
    entry->fence = fields->fence;
    entry->name = fields->name;
    entry->permits = fields->permits;
    entry->granted_us = now_us();
    history_update_expiry(entry, lock);
    entry->mode = mode;
    return entry;
}

/* The clock is read first, so a suspension between the two calls only shortens the recorded hold.
 */
bool history_update_expiry(history_entry *entry, const nxl_lock *lock)
{
    int64_t before_us = now_us();
    int64_t expires_us = before_us + (nxl_remaining_ms(lock) - 1) * 1000;
    if (!nxl_is_held(lock)) {
        entry->lost = true;
        history_end_hold(entry);
    } else if (expires_us > entry->expires_us) {
        entry->expires_us = expires_us;
    }
    return !entry->lost;
}

void history_end_hold(history_entry *entry)
{
    int64_t end_us = now_us();
    if (end_us < entry->expires_us)
        entry->expires_us = end_us;
}
