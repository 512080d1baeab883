/* The command and all its descendants, whatever their process group or session.
 *
 * The tree is the descendants of a child subreaper, which adopts every orphan among them. Each
 * operation scans /proc a fixed number of times, and takes time linear in the number of
 * processes. Without /proc, only the command's process group is signaled. No function allocates
 * from the heap or locks. */
#ifndef NXLOCK_CLI_SUPERVISOR_PROCESS_TREE_H
#define NXLOCK_CLI_SUPERVISOR_PROCESS_TREE_H

#include <stdint.h>
#include <sys/types.h>

/* Each scope includes those before it. */
typedef enum tree_scope : unsigned char {
    TREE_SCOPE_NONE,
    TREE_SCOPE_COMMAND,
    TREE_SCOPE_GROUP, /* the command's process group */
    TREE_SCOPE_ALL,
} tree_scope;

typedef struct process_tree {
    pid_t root_pid;     /* the subreaper, which is not a member; 0 if it has died */
    pid_t excluded_pid; /* a child of the root that is not a member, or 0 */
    /* Processes that started before `start_ms` (clock.h), or in the same clock tick with a pid
     * below `first_pid`, are children that the root already had. */
    int64_t start_ms;
    pid_t first_pid;
    int group_fd; /* a descriptor whose F_SETOWN owner is the command's process group, or -1 */
    /* Without a root, the members are the group, each process that has this text in its
     * environment, and their descendants. */
    const char *environment_marker;
    bool has_denied_signal;     /* A member belongs to a user whom this process may not signal. */
    uint32_t *membership_cache; /* indexed by pid; mapped on first use */
} process_tree;

/* Call when the root has died and `root_pid` (which may be 0) has adopted its children. */
void process_tree_set_root(process_tree *self, pid_t root_pid);

void process_tree_close(process_tree *self);

/* Returns the id of the command's group, or 0 once the group is empty. Never a reused id. */
pid_t process_tree_get_pgid(const process_tree *self);

void process_tree_signal_group(const process_tree *self, int signal_number);

/* Signals each member once, except the command's group if `skip_group` is true. Processes that a
 * signal handler starts are not signaled. */
void process_tree_signal_all(process_tree *self, int signal_number, bool skip_group);

/* Sends SIGSTOP to each member that is running. Returns true if there was none; otherwise call it
 * again, since a member may have forked. */
[[nodiscard]] bool process_tree_stop_all(process_tree *self);

void process_tree_continue_all(process_tree *self);

/* Like process_tree_continue_all(), but skips the descendants of each member that is named
 * `boundary_name`. */
void process_tree_continue_up_to(process_tree *self, const char *boundary_name);

/* Sends SIGKILL to each member. A stopped member dies without running again. Repeat it until the
 * tree is empty: a scan can miss a child that is forked as pids wrap around. */
void process_tree_kill_all(process_tree *self);

bool process_tree_is_empty(process_tree *self);

#endif
