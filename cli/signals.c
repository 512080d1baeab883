#include "signals.h"

#include "output/report.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

/* The signals that cannot be caught, or whose default action does not terminate the process. */
static const int NON_FORWARDED_SIGNALS[] = {SIGKILL, SIGSTOP, SIGCHLD, SIGCONT, SIGTSTP,
                                            SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};

/* These get no handler, since returning from one would repeat or hide a fault in nxlock. */
static const int FAULT_SIGNALS[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

/* The library's threads block every signal, so the handler runs on the main thread. */
static _Atomic(nxl_client *) client_to_interrupt;
static volatile sig_atomic_t deferred_signal;
static bool deferred_to_group;

bool signals_is_ignored(int signal_number)
{
    struct sigaction action;
    return sigaction(signal_number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

sigset_t signals_get_termination_set()
{
    static sigset_t set;
    static bool is_initialized;
    if (is_initialized)
        return set;
    sigfillset(&set);
    for (size_t i = 0; i < sizeof NON_FORWARDED_SIGNALS / sizeof *NON_FORWARDED_SIGNALS; i++)
        sigdelset(&set, NON_FORWARDED_SIGNALS[i]);
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        if (sigismember(&set, signal_number) == 1 && signals_is_ignored(signal_number))
            sigdelset(&set, signal_number);
    is_initialized = true;
    return set;
}

bool signals_start_blocked_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all_signals;
    sigset_t previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    errno = pthread_create(thread, nullptr, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    return errno == 0;
}

static void defer_signal(int signal_number)
{
    if (signal_number == SIGPIPE || signal_number == SIGXFSZ) /* the write fails instead */
        return;
    deferred_signal = signal_number;
    nxl_client *client = client_to_interrupt;
    if (client)
        nxl_client_interrupt(client);
}

static void set_all_handlers(void (*handler)(int))
{
    sigset_t set = signals_get_termination_set();
    for (size_t i = 0; i < sizeof FAULT_SIGNALS / sizeof *FAULT_SIGNALS; i++)
        sigdelset(&set, FAULT_SIGNALS[i]);
    /* No SA_RESTART: the signal must interrupt a write that is blocked on a full pipe. */
    struct sigaction action = {.sa_handler = handler};
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        if (sigismember(&set, signal_number) == 1)
            sigaction(signal_number, &action, nullptr);
}

static void exit_with_signal_status(int signal_number)
{
    _exit(EXIT_SIGNAL + signal_number);
}

void signals_install_pid1_handlers(void)
{
    if (getpid() == 1)
        set_all_handlers(exit_with_signal_status);
}

void signals_defer_termination(nxl_client *client)
{
    client_to_interrupt = client;
    set_all_handlers(defer_signal);
}

bool signals_sleep(int64_t duration_ms)
{
    sigset_t set = signals_get_termination_set();
    sigset_t previous_mask;
    pthread_sigmask(SIG_BLOCK, &set, &previous_mask);
    struct timespec duration = {duration_ms / 1000, duration_ms % 1000 * 1000000};
    if (!deferred_signal)
        ppoll(nullptr, 0, &duration, &previous_mask);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    return !deferred_signal;
}

int signals_get_deferred(void)
{
    return deferred_signal;
}

void signals_defer_sigint(bool to_group)
{
    deferred_signal = SIGINT;
    deferred_to_group = to_group;
}

void signals_detach_client(void)
{
    client_to_interrupt = nullptr;
}

void signals_restore_defaults(void)
{
    set_all_handlers(SIG_DFL);
}

void signals_raise_deferred(void)
{
    if (!deferred_signal)
        return;
    kill(deferred_to_group ? 0 : getpid(), deferred_signal);
    exit_with_signal_status(deferred_signal);
}
