#include "supervisor/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

terminal terminal_open(pid_t parent_pgid)
{
    return (terminal){open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC), parent_pgid};
}

void terminal_close(const terminal *tty)
{
    if (tty->fd >= 0)
        close(tty->fd);
}

bool terminal_is_foreground(const terminal *tty, pid_t pgid)
{
    return tty->fd >= 0 && tcgetpgrp(tty->fd) == pgid;
}

bool terminal_set_foreground_group(const terminal *tty, pid_t pgid)
{
    if (terminal_is_foreground(tty, tty->parent_pgid))
        tcsetpgrp(tty->fd, pgid);
    return terminal_is_foreground(tty, pgid);
}

bool terminal_restore_foreground(const terminal *tty, pid_t pgid)
{
    return terminal_is_foreground(tty, pgid) && tcsetpgrp(tty->fd, tty->parent_pgid) == 0;
}

void terminal_restore_if_abandoned(const terminal *tty)
{
    pid_t foreground_pgid = tty->fd >= 0 ? tcgetpgrp(tty->fd) : -1;
    if (foreground_pgid > 0 && killpg(foreground_pgid, 0) != 0 && errno == ESRCH)
        terminal_restore_foreground(tty, foreground_pgid);
}
