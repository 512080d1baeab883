/* Acquires a lock in a loop, and serves Prometheus metrics from on_event on loopback.
 *
 *     NXLOCK_URL=redis://localhost metrics NAME PORT
 *
 * PORT 0 selects a free one. Lock names are not labels here, since their number is unbounded. */
#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <nxlock.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

constexpr int WAIT_MS = 1000;
constexpr int WORK_US = 20000;
constexpr size_t EVENT_TYPE_COUNT = NXL_EVENT_LOSS + 1;
constexpr size_t STATUS_COUNT = NXL_UNKNOWN + 1;

static const double BUCKET_LIMITS[] = {0.0001, 0.001, 0.01, 0.1, 1, 10, 60, 600}; /* seconds */
constexpr size_t BUCKET_COUNT = sizeof BUCKET_LIMITS / sizeof *BUCKET_LIMITS;

typedef struct histogram {
    uint64_t bucket_counts[BUCKET_COUNT]; /* cumulative */
    uint64_t count;
    double sum;
} histogram;

typedef struct lock_metrics {
    uint64_t event_counts[EVENT_TYPE_COUNT][STATUS_COUNT];
    histogram wait_seconds;
    histogram hold_seconds;
} lock_metrics;

typedef struct service {
    nxl_client *client;
    const char *lock_name;
    pthread_mutex_t mutex; /* for `metrics` */
    lock_metrics metrics;
} service;

static void observe_duration(histogram *histogram, int64_t duration_us)
{
    double seconds = (double)duration_us / 1e6;
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        histogram->bucket_counts[i] += seconds <= BUCKET_LIMITS[i];
    histogram->count++;
    histogram->sum += seconds;
}

/* Runs on the client's callback thread. */
static void on_event(const nxl_event *event, void *user_data)
{
    service *self = user_data;
    pthread_mutex_lock(&self->mutex);
    if (event->type < EVENT_TYPE_COUNT && event->status < STATUS_COUNT)
        self->metrics.event_counts[event->type][event->status]++;
    if (event->type == NXL_EVENT_ACQUIRE)
        observe_duration(&self->metrics.wait_seconds, event->wait_us);
    else if (event->type == NXL_EVENT_RELEASE && event->hold_us >= 0)
        observe_duration(&self->metrics.hold_seconds, event->hold_us);
    pthread_mutex_unlock(&self->mutex);
}

static void write_histogram(FILE *output, const char *name, const char *help,
                            const histogram *histogram)
{
    fprintf(output, "# HELP %s %s\n# TYPE %s histogram\n", name, help, name);
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        fprintf(output, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, BUCKET_LIMITS[i],
                histogram->bucket_counts[i]);
    fprintf(output, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, histogram->count);
    fprintf(output, "%s_sum %f\n%s_count %" PRIu64 "\n", name, histogram->sum, name,
            histogram->count);
}

static void write_metrics(FILE *output, const lock_metrics *metrics)
{
    static const char *const TYPE_NAMES[] = {[NXL_EVENT_ACQUIRE] = "acquire",
                                             [NXL_EVENT_RELEASE] = "release",
                                             [NXL_EVENT_LOSS] = "loss"};
    fputs("# HELP nxlock_events_total Acquires, releases and losses, by result.\n"
          "# TYPE nxlock_events_total counter\n",
          output);
    for (size_t type = 0; type < EVENT_TYPE_COUNT; type++)
        for (size_t status = 0; status < STATUS_COUNT; status++)
            fprintf(output, "nxlock_events_total{type=\"%s\",status=\"%s\"} %" PRIu64 "\n",
                    TYPE_NAMES[type], nxl_status_name((nxl_status)status),
                    metrics->event_counts[type][status]);
    write_histogram(output, "nxlock_wait_seconds", "Duration of acquire calls.",
                    &metrics->wait_seconds);
    write_histogram(output, "nxlock_hold_seconds", "Time from acquire to release.",
                    &metrics->hold_seconds);
}

/* Answers any HTTP request with the metrics, and closes `fd`. */
static void serve_connection(service *self, int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 2}, sizeof(struct timeval));
    char request[4096];
    FILE *output = read(fd, request, sizeof request) > 0 ? fdopen(fd, "w") : nullptr;
    if (!output) {
        close(fd);
        return;
    }
    pthread_mutex_lock(&self->mutex);
    lock_metrics metrics = self->metrics;
    pthread_mutex_unlock(&self->mutex);
    fputs("HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n", output);
    write_metrics(output, &metrics);
    fclose(output);
}

static int listen_on_loopback(uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0)
        err(1, "cannot listen on port %d", port);
    printf("serving http://127.0.0.1:%d/metrics\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

[[noreturn]] static void *run_workload(void *argument)
{
    const service *self = argument;
    for (;;) {
        nxl_lock *lock;
        nxl_acquire(self->client, self->lock_name, WAIT_MS, nullptr, &lock);
        usleep(WORK_US);
        nxl_release(lock); /* NULL after a failed acquire */
    }
}

int main(int argc, char **argv)
{
    char *end = nullptr;
    long port = argc == 3 ? strtol(argv[2], &end, 10) : -1;
    if (port < 0 || port > UINT16_MAX || end == argv[2] || *end)
        errx(2, "usage: metrics NAME PORT");
    signal(SIGPIPE, SIG_IGN);

    service self = {.lock_name = argv[1], .mutex = PTHREAD_MUTEX_INITIALIZER};
    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.on_event = on_event;
    options.user_data = &self;
    if (nxl_client_open_with(nullptr, &options, &self.client) != NXL_OK)
        errx(1, "%s", nxl_last_error());

    int listener = listen_on_loopback((uint16_t)port);
    pthread_t thread;
    if (pthread_create(&thread, nullptr, run_workload, &self) != 0)
        errx(1, "cannot start a thread");
    for (;;) {
        int fd = accept(listener, nullptr, nullptr);
        if (fd >= 0)
            serve_connection(&self, fd);
    }
}
