/* Runs a shell script as a process tree, and applies one operation for each line of stdin: "stop",
 * "continue" or "kill". Echoes the line when the operation is complete. */
#include "clock.h"
#include "supervisor/process_tree.h"

#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    process_tree tree = {.root_pid = getpid(), .start_ms = clock_get_time_ms(), .group_fd = -1};
    if (argc != 2 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return 1;
    if (fork() == 0) {
        execl("/bin/sh", "sh", "-c", argv[1], nullptr);
        _exit(1);
    }
    for (char line[16]; fgets(line, sizeof line, stdin); (void)fflush(stdout)) {
        if (strcmp(line, "stop\n") == 0) {
            while (!process_tree_stop_all(&tree))
                continue;
        } else if (strcmp(line, "continue\n") == 0) {
            process_tree_continue_all(&tree);
        } else {
            while (!process_tree_is_empty(&tree))
                process_tree_kill_all(&tree);
        }
        (void)fputs(line, stdout);
    }
    process_tree_close(&tree);
    return 0;
}
