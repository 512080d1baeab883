/* An entry is "DIGEST@PID ", or "DIGEST@PID:FENCE " for a shared hold. The digest covers the lock
 * name, hosts, database and key prefix, and excludes the credentials.
 *
 * A process that inherits a hold keeps a shared flock() on the holder's /proc/PID directory. The
 * holder locks that directory exclusively before it releases. */
#include "supervisor/nesting.h"

#include "clock.h"
#include "output/report.h"
#include "supervisor/process_info.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* FNV-1a. */
static uint64_t hash_byte(uint64_t digest, int byte)
{
    return (digest ^ (unsigned char)byte) * UINT64_C(0x100000001b3);
}

/* Hashes `text` up to the first character that is in `delimiters`. */
static uint64_t hash_until_delimiter(uint64_t digest, const char *text, const char *delimiters)
{
    for (; *text && !strchr(delimiters, *text); text++)
        digest = hash_byte(digest, *text);
    return hash_byte(digest, '\0');
}

/* Hashes the hosts and database of `url`, without a default port or database. */
static uint64_t hash_address(uint64_t digest, const char *url)
{
    size_t length = strcspn(url, "?#");
    const char *start = memrchr(url, '@', length);
    if (!start)
        start = strstr(url, "://") ? strstr(url, "://") + 2 : url;
    const char *end = url + length;
    static const char *const defaults[] = {"/0", "/", ":6379"};
    for (size_t i = 0; i < sizeof defaults / sizeof *defaults; i++) {
        ptrdiff_t size = (ptrdiff_t)strlen(defaults[i]);
        if (end - start > size && memcmp(end - size, defaults[i], (size_t)size) == 0)
            end -= size;
    }
    while (++start < end)
        digest = hash_byte(digest, tolower((unsigned char)*start));
    return digest;
}

static uint64_t compute_lock_digest(const char *url, const char *name)
{
    uint64_t digest = hash_address(UINT64_C(0xcbf29ce484222325), url);
    static const char *const parts[] = {"db=", "prefix=", "#"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        const char *part = strstr(url + strcspn(url, "?#"), parts[i]);
        digest = hash_until_delimiter(digest, part ? part : "", part && *part == '#' ? "" : "&#");
    }
    return hash_until_delimiter(digest, name, "");
}

typedef struct ancestor_entry {
    pid_t pid;             /* 0 if there is no entry */
    uint64_t shared_fence; /* 0 unless the hold is shared */
} ancestor_entry;

/* Finds an entry that has `suffix` followed by the pid of an ancestor process. An entry alone is
 * not enough: a daemon keeps its environment after its nxlock has exited. */
static ancestor_entry find_ancestor_entry(const char *suffix)
{
    const char *entries = getenv(NESTING_VARIABLE);
    for (; entries && (entries = strstr(entries, suffix)); entries++) {
        char *end = nullptr;
        pid_t pid = (pid_t)strtol(entries + strlen(suffix), &end, 10);
        if (process_has_ancestor(getpid(), pid))
            return (ancestor_entry){pid, *end == ':' ? strtoull(end + 1, nullptr, 10) : 0};
    }
    return (ancestor_entry){};
}

/* Returns 0 or an errno. On success the descriptor stays open until this process exits. */
static int lock_process_directory(pid_t pid, int operation)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d", pid);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    if (flock(fd, operation | LOCK_NB) == 0)
        return 0;
    int error = errno;
    close(fd);
    return error;
}

uint64_t nesting_inherit_hold(const command_line *args, const char *name)
{
    static pid_t locked_pid; /* saves a descriptor for each further name of one ancestor */
    char suffix[32];
    (void)snprintf(suffix, sizeof suffix, "%016" PRIx64 "@",
                   compute_lock_digest(options_get_url(args), name));
    ancestor_entry entry = find_ancestor_entry(suffix);
    if (!entry.pid)
        return 0;
    if (!args->lock.shared || !entry.shared_fence) {
        report_message("\"%s\" is already held by the nxlock that this one is nested in, "
                       "so waiting for it would deadlock",
                       sanitize_argument(name).text);
        exit(EXIT_USAGE);
    }
    if (entry.pid != locked_pid && lock_process_directory(entry.pid, LOCK_SH) != 0)
        return 0; /* the ancestor is releasing */
    locked_pid = entry.pid;
    return entry.shared_fence;
}

void nesting_exit_if_held(const command_line *args, const char *name)
{
    assert(!args->lock.shared);
    nesting_inherit_hold(args, name);
}

bool nesting_try_end_inheritance()
{
    return lock_process_directory(getpid(), LOCK_EX) != EWOULDBLOCK;
}

bool nesting_is_nested()
{
    return find_ancestor_entry("@").pid != 0;
}

const char *nesting_get_job_entry()
{
    static char entry[48];
    if (!*entry)
        (void)snprintf(entry, sizeof entry, "job%" PRId64 "@%d ", clock_get_time_ms(), getpid());
    return entry;
}

void nesting_write_entries(FILE *out, const supervised_command *job)
{
    const char *ancestor_entries = getenv(NESTING_VARIABLE);
    if (ancestor_entries && nesting_is_nested())
        (void)fputs(ancestor_entries, out);
    (void)fputs(nesting_get_job_entry(), out);
    for (size_t i = 0; i < job->name_count; i++) {
        if (is_name_inherited(job, i))
            continue;
        (void)fprintf(out, "%016" PRIx64 "@%d",
                      compute_lock_digest(options_get_url(job->args), job->names[i]), getpid());
        if (job->args->lock.shared)
            (void)fprintf(out, ":%" PRIu64, get_name_fence(job, i));
        (void)fputc(' ', out);
    }
}
