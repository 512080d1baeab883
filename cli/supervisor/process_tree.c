#include "supervisor/process_tree.h"

#include "supervisor/process_info.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The kernel's PID_MAX_LIMIT. Only the pages of the cache that are written use memory. */
static constexpr size_t PID_LIMIT = 1 << 22;
static constexpr size_t CACHE_SIZE = PID_LIMIT * sizeof(uint32_t);

/* A cache entry is the low bits of start_ticks, followed by a `membership`. */
static constexpr unsigned MEMBERSHIP_BITS = 2;

typedef enum membership : unsigned char {
    MEMBERSHIP_UNKNOWN,
    MEMBERSHIP_INSIDE,
    MEMBERSHIP_OUTSIDE,
} membership;

typedef struct tree_scan {
    process_tree *tree;
    int signal_number;  /* sent to each selected member; 0 only counts them */
    pid_t skipped_pgid; /* members of this group are not selected */
    bool skips_stopped;
    const char *selected_name; /* if not null, select only members that have this name */
    const char *boundary_name; /* if not null, skip the descendants of members with this name */
    bool skips_uncached;       /* select only members that an earlier scan has found */

    pid_t pgid;
    int64_t start_ticks;
    size_t selected_count;
} tree_scan;

/* ---- Membership ---- */

static uint32_t encode_cache_entry(const process_info *process, membership value)
{
    return (uint32_t)process->start_ticks << MEMBERSHIP_BITS | value;
}

static membership get_cached_membership(const process_tree *tree, const process_info *process)
{
    uint32_t value =
        tree->membership_cache[process->pid] ^ encode_cache_entry(process, MEMBERSHIP_UNKNOWN);
    return value <= MEMBERSHIP_OUTSIDE ? (membership)value : MEMBERSHIP_UNKNOWN;
}

/* Returns MEMBERSHIP_UNKNOWN if `process` has the membership of its parent. */
static membership get_own_membership(const tree_scan *scan, const process_info *process)
{
    const process_tree *tree = scan->tree;
    if (process->start_ticks < scan->start_ticks || process->pid == tree->root_pid ||
        process->pid == tree->excluded_pid)
        return MEMBERSHIP_OUTSIDE;
    membership cached = get_cached_membership(tree, process);
    if (cached != MEMBERSHIP_UNKNOWN)
        return cached;
    if (!tree->root_pid)
        return (scan->pgid && process->pgid == scan->pgid) ||
                       process_environment_contains(process->pid, tree->environment_marker)
                   ? MEMBERSHIP_INSIDE
                   : MEMBERSHIP_UNKNOWN;
    if (process->parent_pid != tree->root_pid)
        return MEMBERSHIP_UNKNOWN;
    bool predates_tree =
        process->start_ticks == scan->start_ticks && process->pid < tree->first_pid;
    return predates_tree ? MEMBERSHIP_OUTSIDE : MEMBERSHIP_INSIDE;
}

/* Replaces `process` with its parent, or reads it again if it has been reparented. Returns false
 * if neither is possible. */
static bool move_to_parent(process_info *process)
{
    process_info next;
    bool found =
        (process_read_info(process->parent_pid, &next) &&
         next.start_ticks <= process->start_ticks) ||
        (process_read_info(process->pid, &next) && next.start_ticks == process->start_ticks &&
         next.parent_pid != process->parent_pid);
    if (found)
        *process = next;
    return found;
}

/* Returns MEMBERSHIP_UNKNOWN if the chain of ancestors ends before one decides it. */
static membership find_inherited_membership(const tree_scan *scan, process_info process)
{
    membership result = get_own_membership(scan, &process);
    while (result == MEMBERSHIP_UNKNOWN && move_to_parent(&process))
        result = get_own_membership(scan, &process);
    return result;
}

/* Caches the result for the whole chain of ancestors, which keeps a scan of a deep tree linear. */
static bool is_member(const tree_scan *scan, process_info process)
{
    membership result = find_inherited_membership(scan, process);
    if (result == MEMBERSHIP_UNKNOWN) /* an ancestor may have exited during the walk */
        result = find_inherited_membership(scan, process);
    for (bool has_next = result != MEMBERSHIP_UNKNOWN; has_next;) {
        membership own = get_own_membership(scan, &process);
        if (own == MEMBERSHIP_UNKNOWN || own == MEMBERSHIP_INSIDE)
            scan->tree->membership_cache[process.pid] =
                encode_cache_entry(&process, own == MEMBERSHIP_UNKNOWN ? result : own);
        has_next = own == MEMBERSHIP_UNKNOWN && move_to_parent(&process);
    }
    return result == MEMBERSHIP_INSIDE;
}

/* ---- Scanning ---- */

static bool is_below_boundary(const tree_scan *scan, process_info process)
{
    while (move_to_parent(&process) &&
           get_cached_membership(scan->tree, &process) == MEMBERSHIP_INSIDE)
        if (strcmp(process.name, scan->boundary_name) == 0)
            return true;
    return false;
}

/* A member is signaled as soon as the scan reaches it. A process with SIGKILL or SIGSTOP pending
 * cannot start a fork, and its earlier children have higher pids, so the same scan reaches them. */
static void visit_process(const process_info *process, void *context)
{
    tree_scan *scan = context;
    if (process->has_exited || (size_t)process->pid >= PID_LIMIT)
        return;
    if (scan->skips_uncached ? get_cached_membership(scan->tree, process) != MEMBERSHIP_INSIDE
                             : !is_member(scan, *process))
        return;
    if ((scan->skipped_pgid && process->pgid == scan->skipped_pgid) ||
        (scan->skips_stopped && (process->state == 'T' || process->state == 't')))
        return;
    if ((scan->selected_name && strcmp(process->name, scan->selected_name) != 0) ||
        (scan->boundary_name && is_below_boundary(scan, *process)))
        return;
    scan->selected_count++;
    if (scan->signal_number && !process_send_signal(process, scan->signal_number))
        scan->tree->has_denied_signal = true;
}

static int64_t get_start_ticks(const process_tree *self)
{
    process_info own; /* some sandboxes report 0 as the start time of every process */
    return process_read_info(getpid(), &own) && !own.start_ticks
               ? 0
               : self->start_ms * sysconf(_SC_CLK_TCK) / 1000;
}

/* Returns the number of selected members, or -1 if /proc cannot be scanned. */
static ssize_t scan_tree(process_tree *self, tree_scan scan)
{
    if (!self->membership_cache) {
        void *cache = mmap(nullptr, CACHE_SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (cache == MAP_FAILED)
            return -1;
        madvise(cache, CACHE_SIZE, MADV_NOHUGEPAGE);
        self->membership_cache = cache;
    }
    scan.tree = self;
    scan.pgid = process_tree_get_pgid(self);
    scan.start_ticks = get_start_ticks(self);
    return process_visit_all(visit_process, &scan) ? (ssize_t)scan.selected_count : -1;
}

/* ---- Operations ---- */

void process_tree_close(process_tree *self)
{
    if (self->membership_cache)
        munmap(self->membership_cache, CACHE_SIZE);
    self->membership_cache = nullptr;
}

void process_tree_set_root(process_tree *self, pid_t root_pid)
{
    process_tree_close(self); /* a scan since the old root died has cached members as outside */
    self->root_pid = root_pid;
}

pid_t process_tree_get_pgid(const process_tree *self)
{
    /* The kernel references the owner of a descriptor by identity and not by number. */
    struct f_owner_ex owner = {};
    return fcntl(self->group_fd, F_GETOWN_EX, &owner) == 0 ? owner.pid : 0;
}

void process_tree_signal_group(const process_tree *self, int signal_number)
{
    pid_t pgid = process_tree_get_pgid(self);
    if (pgid > 0)
        killpg(pgid, signal_number);
}

void process_tree_signal_all(process_tree *self, int signal_number, bool skip_group)
{
    pid_t pgid = process_tree_get_pgid(self);
    scan_tree(self, (tree_scan){});
    if (!skip_group)
        process_tree_signal_group(self, signal_number);
    scan_tree(
        self,
        (tree_scan){.signal_number = signal_number, .skipped_pgid = pgid, .skips_uncached = true});
}

bool process_tree_stop_all(process_tree *self)
{
    self->has_denied_signal = false;
    process_tree_signal_group(self, SIGSTOP);
    return scan_tree(self, (tree_scan){.signal_number = SIGSTOP, .skips_stopped = true}) <= 0;
}

void process_tree_continue_all(process_tree *self)
{
    process_tree_signal_all(self, SIGCONT, false);
}

void process_tree_continue_up_to(process_tree *self, const char *boundary_name)
{
    if (scan_tree(self, (tree_scan){.selected_name = boundary_name}) <= 0)
        process_tree_continue_all(self);
    else
        scan_tree(self, (tree_scan){.signal_number = SIGCONT,
                                    .skips_uncached = true,
                                    .boundary_name = boundary_name});
}

void process_tree_kill_all(process_tree *self)
{
    /* Without a root, a member's children cannot be found through it once it has died. */
    if (!self->root_pid)
        scan_tree(self, (tree_scan){});
    process_tree_signal_group(self, SIGKILL);
    scan_tree(self, (tree_scan){.signal_number = SIGKILL});
}

bool process_tree_is_empty(process_tree *self)
{
    ssize_t member_count = scan_tree(self, (tree_scan){});
    return member_count < 0 ? !process_tree_get_pgid(self) : member_count == 0;
}
