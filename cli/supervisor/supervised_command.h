/* A command and the lock that it runs under. */
#ifndef NXLOCK_CLI_SUPERVISOR_SUPERVISED_COMMAND_H
#define NXLOCK_CLI_SUPERVISOR_SUPERVISED_COMMAND_H

#include "options.h"

typedef struct supervised_command {
    const command_line *args;
    nxl_lock *lock;           /* null if every name is inherited; a recovery replaces it */
    const char *const *names; /* in command-line order; the first is $NXLOCK_NAME */
    size_t name_count;
    /* For each name, the fence of a hold inherited from an ancestor nxlock, or 0. May be null. */
    const uint64_t *inherited_fences;
    char **command;
    int stdout_fd; /* the command's stdout; 0 to inherit nxlock's */
} supervised_command;

static inline bool is_name_inherited(const supervised_command *job, size_t name_index)
{
    return job->inherited_fences && job->inherited_fences[name_index];
}

static inline uint64_t get_name_fence(const supervised_command *job, size_t name_index)
{
    if (is_name_inherited(job, name_index))
        return job->inherited_fences[name_index];
    return name_index ? nxl_fence_of(job->lock, job->names[name_index]) : nxl_fence(job->lock);
}

#endif
