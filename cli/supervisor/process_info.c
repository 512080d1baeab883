#include "supervisor/process_info.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static constexpr int DECIMAL = 10;

/* Field numbers of /proc/PID/stat. */
enum : int {
    FIELD_PARENT_PID = 4,
    FIELD_PGID = 5,
    FIELD_THREAD_COUNT = 20,
    FIELD_START_TICKS = 22
};

static int open_process_file(pid_t pid, const char *name)
{
    char path[48];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool process_read_info(pid_t pid, process_info *info)
{
    int fd = open_process_file(pid, "stat");
    if (fd < 0)
        return false;
    char text[640];
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    char *cursor = strrchr(text, ')'); /* "PID (NAME) STATE PARENT_PID ..." */
    if (!cursor || strlen(cursor) < sizeof ") S")
        return false;
    char state = cursor[2];
    const char *name = strchr(text, '(');
    int name_length = name ? (int)(cursor - name) - 1 : 0;
    cursor += strlen(") S");
    int64_t fields[FIELD_START_TICKS + 1] = {};
    for (int number = FIELD_PARENT_PID; number <= FIELD_START_TICKS; number++)
        fields[number] = strtoll(cursor, &cursor, DECIMAL);
    *info = (process_info){
        .pid = pid,
        .parent_pid = (pid_t)fields[FIELD_PARENT_PID],
        .pgid = (pid_t)fields[FIELD_PGID],
        .state = state,
        .has_exited = (state == 'Z' || state == 'X') && fields[FIELD_THREAD_COUNT] <= 1,
        .start_ticks = fields[FIELD_START_TICKS],
    };
    (void)snprintf(info->name, sizeof info->name, "%.*s", name_length, name ? name + 1 : "");
    return true;
}

bool process_has_ancestor(pid_t pid, pid_t ancestor_pid)
{
    for (process_info info; process_read_info(pid, &info); pid = info.parent_pid)
        if (info.parent_pid == ancestor_pid)
            return ancestor_pid > 0;
    return false;
}

bool process_environment_contains(pid_t pid, const char *text)
{
    int fd = open_process_file(pid, "environ");
    if (fd < 0)
        return false;
    char buffer[4096];
    size_t text_length = strlen(text);
    bool found = false;
    /* Consecutive reads overlap by `text_length`, so that no match is split. */
    for (off_t offset = 0; !found; offset += (off_t)(sizeof buffer - text_length)) {
        ssize_t length = pread(fd, buffer, sizeof buffer, offset);
        if (length <= 0)
            break;
        found = memmem(buffer, (size_t)length, text, text_length) != nullptr;
    }
    close(fd);
    return found;
}

bool process_send_signal(const process_info *process, int signal_number)
{
    /* The pidfd is opened before the identity check, so it refers to the checked process. kill()
     * is the fallback where the kernel or a seccomp filter rejects pidfds. */
    int pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
    process_info current;
    bool is_permitted = true;
    if (process_read_info(process->pid, &current) && current.start_ticks == process->start_ticks &&
        (pidfd < 0 ||
         (syscall(SYS_pidfd_send_signal, pidfd, signal_number, nullptr, 0) != 0 && errno != ESRCH)))
        is_permitted = kill(process->pid, signal_number) == 0 || errno != EPERM;
    if (pidfd >= 0)
        close(pidfd);
    return is_permitted;
}

static bool is_own_pid_namespace()
{
    char text[16] = {};
    return readlink("/proc/self", text, sizeof text - 1) > 0 &&
           strtol(text, nullptr, DECIMAL) == getpid();
}

bool process_visit_all(process_visit_fn visit, void *context)
{
    int fd = is_own_pid_namespace() ? open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    alignas(struct dirent64) char buffer[4096];
    off_t last_process_offset = 0;
    ssize_t length = 0;
    for (pid_t last_pid = 0, previous_last_pid = -1; last_pid != previous_last_pid;) {
        previous_last_pid = last_pid;
        /* The kernel keeps returning EOF once it has reached it, so each round seeks back to the
         * last process to find those that have started since. */
        off_t entry_offset = lseek(fd, last_process_offset, SEEK_SET);
        while ((length = getdents64(fd, buffer, sizeof buffer)) > 0) {
            for (ssize_t index = 0; index < length;) {
                const struct dirent64 *entry = (const void *)(buffer + index);
                pid_t pid = (pid_t)strtol(entry->d_name, nullptr, DECIMAL);
                if (pid > last_pid) {
                    last_pid = pid;
                    last_process_offset = entry_offset;
                    process_info info;
                    if (process_read_info(pid, &info))
                        visit(&info, context);
                }
                entry_offset = entry->d_off;
                index += entry->d_reclen;
            }
        }
    }
    close(fd);
    return length == 0;
}
