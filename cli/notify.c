#include "notify.h"

#include "clock.h"
#include "output/lock_text.h"
#include "output/report.h"
#include "signals.h"
#include "supervisor/nesting.h"
#include "supervisor/process_info.h"

#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static constexpr size_t MAX_MESSAGE_SIZE = 4096;    /* systemd's limit */
static constexpr size_t MAX_DESCRIPTOR_COUNT = 253; /* the kernel's limit for one message */
static constexpr int MAX_RELAY_BATCH_SIZE = 1024;   /* bounds the delay of notify_stop() */
static constexpr int64_t HOLDER_UPDATE_INTERVAL_MS = 2000;

typedef struct stoppable_thread {
    pthread_t id;
    int stop_eventfd;
    bool is_running;
} stoppable_thread;

static struct {
    int manager_fd; /* -1 if notifications are disabled */
    struct sockaddr_un manager_address;
    socklen_t manager_address_size;
    int relay_fd;
    char relay_address[sizeof(struct sockaddr_un)];
    stoppable_thread relay_thread;
    int keep_alive_interval_ms; /* -1 without $WATCHDOG_USEC */
    atomic_bool is_standby;

    stoppable_thread holder_thread;
    nxl_client *client;
    const char *name;
} notifier = {.manager_fd = -1, .relay_fd = -1};

static void start_thread(stoppable_thread *thread, void *(*run)(void *))
{
    thread->stop_eventfd = eventfd(0, EFD_CLOEXEC);
    thread->is_running =
        thread->stop_eventfd >= 0 && signals_start_blocked_thread(&thread->id, run, nullptr);
    if (!thread->is_running && thread->stop_eventfd >= 0)
        close(thread->stop_eventfd);
}

static void stop_thread(stoppable_thread *thread)
{
    if (!thread->is_running)
        return;
    eventfd_write(thread->stop_eventfd, 1);
    pthread_join(thread->id, nullptr);
    close(thread->stop_eventfd);
    thread->is_running = false;
}

/* ---- Sending ---- */

/* `rights` is an SCM_RIGHTS control message, or null. */
static void send_message(char *text, size_t length, struct cmsghdr *rights)
{
    struct msghdr message = {.msg_name = &notifier.manager_address,
                             .msg_namelen = notifier.manager_address_size,
                             .msg_iov = &(struct iovec){text, length},
                             .msg_iovlen = 1,
                             .msg_control = rights,
                             .msg_controllen = rights ? rights->cmsg_len : 0};
    sendmsg(notifier.manager_fd, &message, MSG_NOSIGNAL);
}

[[gnu::format(printf, 1, 2)]] static void send_formatted(const char *format, ...)
{
    if (!notify_is_enabled())
        return;
    char text[MAX_MESSAGE_SIZE];
    va_list format_arguments;
    va_start(format_arguments, format);
    (void)vsnprintf(text, sizeof text, format, format_arguments);
    va_end(format_arguments);
    send_message(text, strlen(text), nullptr);
}

void notify_report_standby(const char *reason)
{
    notifier.is_standby = true;
    send_formatted("READY=1\nSTATUS=waiting: %s", reason);
}

void notify_report_running(const char *name)
{
    if (atomic_exchange(&notifier.is_standby, false) && notifier.keep_alive_interval_ms > 0)
        send_formatted("WATCHDOG=1");
    send_formatted("STATUS=holding \"%s\"", sanitize_argument(name).text);
}

static void *update_holder_status([[maybe_unused]] void *argument)
{
    while (!clock_wait_until(notifier.holder_thread.stop_eventfd,
                             clock_get_time_ms() + HOLDER_UPDATE_INTERVAL_MS)) {
        const nxl_state *lock = nullptr;
        escaped_text holder;
        escaped_text label;
        if (nxl_inspect(notifier.client, notifier.name, &lock) != NXL_OK)
            send_formatted("STATUS=waiting: %s", nxl_last_error());
        else if (lock->holder_count)
            send_formatted(
                "STATUS=waiting: \"%s\" is held by %s%s%s", sanitize_argument(notifier.name).text,
                lock_text_format_participant(&holder, lock->holders[0]),
                *lock->holders[0]->label ? ", " : "", text_escape(&label, lock->holders[0]->label));
        nxl_state_free(lock);
    }
    return nullptr;
}

void notify_start_holder_updates(nxl_client *client, const char *name)
{
    notifier.client = client;
    notifier.name = name;
    if (notify_is_enabled())
        start_thread(&notifier.holder_thread, update_holder_status);
}

void notify_stop_holder_updates()
{
    stop_thread(&notifier.holder_thread);
}

/* ---- Relaying ---- */

/* nxlock must stay the main process, since it holds the lock. Returns the new length. */
static size_t remove_main_pid_lines(char *text, size_t length)
{
    constexpr char PREFIX[] = "MAINPID"; /* also MAINPIDFD and MAINPIDFDID */
    size_t kept_length = 0;
    for (size_t offset = 0, line_length = 0; offset < length; offset += line_length) {
        const char *line = text + offset;
        const char *newline = memchr(line, '\n', length - offset);
        line_length = newline ? (size_t)(newline - line) + 1 : length - offset;
        if (line_length < strlen(PREFIX) || memcmp(line, PREFIX, strlen(PREFIX)) != 0) {
            memmove(text + kept_length, line, line_length);
            kept_length += line_length;
        }
    }
    return kept_length;
}

/* Every local user can write to an abstract socket. */
static bool is_authorized_sender(const struct cmsghdr *credentials)
{
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(credentials), sizeof sender);
    return sender.uid == geteuid() || sender.uid == 0 || process_has_ancestor(sender.pid, getpid());
}

static void close_received_descriptors(const struct cmsghdr *rights)
{
    for (size_t offset = 0; CMSG_LEN(offset) < rights->cmsg_len; offset += sizeof(int)) {
        int fd = -1;
        memcpy(&fd, CMSG_DATA(rights) + offset, sizeof fd);
        close(fd);
    }
}

/* Returns false if no message is queued. */
static bool relay_message()
{
    char text[MAX_MESSAGE_SIZE];
    alignas(struct cmsghdr) char
        control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(MAX_DESCRIPTOR_COUNT * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof text},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t length = recvmsg(notifier.relay_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return false;
    struct cmsghdr *rights = nullptr;
    bool authorized = false;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
         header = CMSG_NXTHDR(&message, header)) {
        if (header->cmsg_type == SCM_RIGHTS)
            rights = header;
        else if (header->cmsg_type == SCM_CREDENTIALS)
            authorized = is_authorized_sender(header);
    }
    size_t kept_length = remove_main_pid_lines(text, (size_t)length);
    if (authorized && kept_length && !(message.msg_flags & MSG_TRUNC))
        send_message(text, kept_length, rights);
    if (rights)
        close_received_descriptors(rights);
    return true;
}

static void *run_relay([[maybe_unused]] void *argument)
{
    struct pollfd poll_fds[] = {{.fd = notifier.relay_fd, .events = POLLIN},
                                {.fd = notifier.relay_thread.stop_eventfd, .events = POLLIN}};
    while (!poll_fds[1].revents) {
        poll(poll_fds, 2, notifier.keep_alive_interval_ms);
        if (notifier.is_standby && notifier.keep_alive_interval_ms > 0)
            send_formatted("WATCHDOG=1");
        for (int count = 0; count < MAX_RELAY_BATCH_SIZE && relay_message();)
            count++;
    }
    return nullptr;
}

/* ---- Start and stop ---- */

bool notify_is_enabled()
{
    return notifier.manager_fd >= 0;
}

const char *notify_get_relay_address()
{
    return notifier.relay_thread.is_running ? notifier.relay_address : nullptr;
}

bool notify_owns_watchdog_pid()
{
    const char *pid = getenv("WATCHDOG_PID");
    return notify_is_enabled() && pid && strtol(pid, nullptr, 10) == getpid();
}

static int get_keep_alive_interval_ms()
{
    const char *timeout_us = getenv("WATCHDOG_USEC");
    if (!timeout_us || (getenv("WATCHDOG_PID") && !notify_owns_watchdog_pid()))
        return -1;
    int64_t timeout_ms = strtoll(timeout_us, nullptr, 10) / 1000;
    return timeout_ms > 0 ? (int)min_ms(timeout_ms / 3 + 1, INT32_MAX) : -1;
}

/* Binds to an abstract address that the kernel chooses. */
static bool open_relay_socket()
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof address;
    notifier.relay_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (notifier.relay_fd < 0 ||
        setsockopt(notifier.relay_fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        bind(notifier.relay_fd, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        getsockname(notifier.relay_fd, (struct sockaddr *)&address, &size) != 0)
        return false;
    address.sun_path[0] = '@';
    memcpy(notifier.relay_address, address.sun_path, size - offsetof(struct sockaddr_un, sun_path));
    return true;
}

void notify_start()
{
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || (*path != '/' && *path != '@') ||
        strlen(path) >= sizeof notifier.manager_address.sun_path || nesting_is_nested())
        return;
    notifier.manager_address.sun_family = AF_UNIX;
    memcpy(notifier.manager_address.sun_path, path, strlen(path));
    if (*path == '@')
        notifier.manager_address.sun_path[0] = '\0';
    notifier.manager_address_size =
        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    notifier.manager_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!notify_is_enabled())
        return;
    struct timeval send_timeout = {.tv_sec = 1};
    setsockopt(notifier.manager_fd, SOL_SOCKET, SO_SNDTIMEO, &send_timeout, sizeof send_timeout);
    notifier.keep_alive_interval_ms = get_keep_alive_interval_ms();
    if (open_relay_socket())
        start_thread(&notifier.relay_thread, run_relay);
}

void notify_stop()
{
    stop_thread(&notifier.relay_thread);
    if (notifier.relay_fd >= 0)
        close(notifier.relay_fd);
    if (notifier.manager_fd >= 0)
        close(notifier.manager_fd);
    notifier.relay_fd = notifier.manager_fd = -1;
}
