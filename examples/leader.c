/* Leader election. Run several: one leads and the others stand by. Stop the leader with Ctrl-C or
 * TERM and the next takes over at once; kill it and the next takes over within one lease. Each
 * process learns the leader's address, which is the label of its hold.
 *
 *     NXLOCK_URL=redis://localhost leader GROUP [ADDRESS] */
#include <err.h>
#include <inttypes.h>
#include <nxlock.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

constexpr int LEASE_MS = 2000;
constexpr int GRACE_MS = 500;
constexpr int STEP_MS = 20;

static nxl_client *client;
static volatile sig_atomic_t stop_requested;

static void handle_stop_signal([[maybe_unused]] int signal_number)
{
    stop_requested = 1;
    nxl_client_interrupt(client); /* makes a blocked nxl_acquire() return NXL_CANCELLED */
}

static void set_stop_signal_handler(void (*handler)(int))
{
    const struct sigaction action = {.sa_handler = handler};
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
}

/* A loss is reported GRACE_MS before another process can become leader, so a work step shorter than
 * GRACE_MS always finishes in time. */
static void run_as_leader(const nxl_lock *lock)
{
    printf("leading in term %" PRIu64 "\n", nxl_fence(lock));
    while (!stop_requested && nxl_lock_loss(lock) == NXL_LOSS_NONE)
        poll(nullptr, 0, STEP_MS); /* one step of the leader's work */
    printf("stepping down: %s\n", stop_requested ? "asked to stop" : nxl_last_error());
}

static void print_leader(nxl_status status, const nxl_party *leader,
                         [[maybe_unused]] void *user_data)
{
    char address[4 * NXL_LABEL_MAX + 1];
    if (status != NXL_OK)
        printf("the leader is unknown: %s\n", nxl_last_error());
    else if (!leader)
        puts("there is no leader");
    else
        printf("the leader is at %s\n",
               nxl_escape(address, sizeof address, leader->label, strlen(leader->label)));
}

static nxl_status run_election_loop(const char *group, const char *address)
{
    nxl_options options = NXL_OPTIONS_INIT;
    options.lease_ms = LEASE_MS;
    options.grace_ms = GRACE_MS;
    options.label = address;

    while (!stop_requested) {
        puts("standing by");
        nxl_lock *lock;
        nxl_status status = nxl_acquire(client, group, NXL_FOREVER, &options, &lock);
        if (status != NXL_OK)
            return status == NXL_CANCELLED ? NXL_OK : status;
        run_as_leader(lock);
        nxl_release(lock);
    }
    return NXL_OK;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3)
        errx(2, "usage: leader GROUP [ADDRESS]");
    if (nxl_client_open(nullptr, &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());
    setvbuf(stdout, nullptr, _IOLBF, 0);

    nxl_watch *watch;
    if (nxl_watch_holder(client, argv[1], print_leader, nullptr, &watch) != NXL_OK)
        warnx("%s", nxl_last_error());

    set_stop_signal_handler(handle_stop_signal);
    nxl_status status = run_election_loop(argv[1], argc == 3 ? argv[2] : "localhost");
    set_stop_signal_handler(SIG_IGN); /* the handler must not use the client after it is closed */

    if (status != NXL_OK)
        warnx("%s", nxl_last_error());
    nxl_watch_stop(watch);
    nxl_client_close(client);
    return status != NXL_OK;
}
