/* Reads processes from /proc. No function allocates or locks. */
#ifndef NXLOCK_CLI_SUPERVISOR_PROCESS_INFO_H
#define NXLOCK_CLI_SUPERVISOR_PROCESS_INFO_H

#include <stdint.h>
#include <sys/types.h>

typedef struct process_info {
    pid_t pid;
    pid_t parent_pid;
    pid_t pgid;
    char state;      /* as in proc(5) */
    bool has_exited; /* a zombie with no running thread */
    char name[16];
    int64_t start_ticks; /* since boot; distinguishes processes that have had the same pid */
} process_info;

/* Returns false if `pid` does not exist or is hidden. */
[[nodiscard]] bool process_read_info(pid_t pid, process_info *info);

/* Returns true if `ancestor_pid` is a proper ancestor of `pid`. */
bool process_has_ancestor(pid_t pid, pid_t ancestor_pid);

/* Returns true if the initial environment of `pid` contains `text` (at most 255 bytes). */
bool process_environment_contains(pid_t pid, const char *text);

/* Signals `process`, unless its pid has been reused since it was read. Returns false if that is
 * not permitted. */
bool process_send_signal(const process_info *process, int signal_number);

typedef void (*process_visit_fn)(const process_info *process, void *context);

/* Calls `visit` for each process in pid order, including those that start during the scan, unless
 * pids wrap around. Returns false if /proc is missing or belongs to another PID namespace. */
bool process_visit_all(process_visit_fn visit, void *context);

#endif
