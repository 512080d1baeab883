/* A flash sale: several processes decrement one stock counter with a non-atomic GET and SET. The
 * sale runs without the lock, with it, and with a seller killed while holding it. Exits with 1 if a
 * locked run does not sell exactly the stock. scripts/demo runs it on a development server.
 *
 *     flash_sale SOCKET    the Unix socket of a server whose sale:* keys may be overwritten */
#include <err.h>
#include <hiredis/hiredis.h>
#include <nxlock.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

constexpr int SELLER_COUNT = 8;
constexpr int INITIAL_STOCK = 200;
constexpr int CHECKOUT_US = 1000;
constexpr int LEASE_MS = 2000;
constexpr int WAIT_MS = 15000;

typedef struct sale_scenario {
    const char *title;
    bool use_lock;
    bool kill_holder;
} sale_scenario;

static const char *socket_path;

static redisContext *connect_to_redis()
{
    redisContext *redis = redisConnectUnix(socket_path);
    if (!redis || redis->err)
        errx(1, "%s: %s", socket_path, redis ? redis->errstr : "out of memory");
    return redis;
}

/* Runs a command, and returns its reply as a number. */
static long long run_command(redisContext *redis, const char *command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    redisReply *reply = redisvCommand(redis, command, arguments);
    va_end(arguments);
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        errx(1, "%s: %s", command, reply ? reply->str : redis->errstr);
    long long number = reply->str ? strtoll(reply->str, nullptr, 10) : reply->integer;
    freeReplyObject(reply);
    return number;
}

/* Returns false if the stock is 0. Two concurrent calls sell the same item twice. */
static bool sell_item(redisContext *redis, const sale_scenario *scenario)
{
    long long stock = run_command(redis, "GET sale:stock");
    if (stock <= 0)
        return false;
    if (scenario->kill_holder && stock == INITIAL_STOCK / 2 &&
        run_command(redis, "INCR sale:crashes") == 1)
        raise(SIGKILL);
    usleep(CHECKOUT_US);
    run_command(redis, "SET sale:stock %lld", stock - 1);
    run_command(redis, "INCR sale:sold");
    return true;
}

static void sell_under_lock(redisContext *redis, const sale_scenario *scenario)
{
    char url[200];
    snprintf(url, sizeof url, "unix://%s?restart_wait=0", socket_path);
    nxl_client *client;
    if (nxl_client_open(url, &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());

    nxl_options options = NXL_OPTIONS_INIT;
    options.lease_ms = LEASE_MS;
    for (bool in_stock = true; in_stock;) {
        nxl_lock *lock;
        if (nxl_acquire(client, "sale", WAIT_MS, &options, &lock) != NXL_OK)
            errx(1, "%s", nxl_last_error());
        in_stock = sell_item(redis, scenario);
        if (nxl_release(lock) != NXL_OK)
            errx(1, "%s", nxl_last_error());
    }
    nxl_client_close(client);
}

static void start_seller(const sale_scenario *scenario)
{
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid > 0)
        return;
    redisContext *redis = connect_to_redis();
    if (scenario->use_lock)
        sell_under_lock(redis, scenario);
    else
        while (sell_item(redis, scenario))
            continue;
    _exit(0);
}

static double get_monotonic_seconds()
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Waits for all sellers to exit. Returns the number that were killed by SIGKILL. */
static int wait_for_sellers(double start_seconds)
{
    int killed_count = 0;
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
            printf("  after %.2f s, seller %d was killed; its lock lasts at most %d s more\n",
                   get_monotonic_seconds() - start_seconds, (int)pid, LEASE_MS / 1000);
            killed_count++;
        } else if (status != 0) {
            errx(1, "seller %d failed", (int)pid);
        }
    }
    return killed_count;
}

/* Returns true if exactly INITIAL_STOCK items were sold and the expected number of sellers (0 or 1)
 * was killed. */
static bool run_sale(redisContext *redis, const sale_scenario *scenario)
{
    printf("\n%s\n", scenario->title);
    fflush(stdout);
    run_command(redis, "MSET sale:stock %d sale:sold 0 sale:crashes 0", INITIAL_STOCK);
    double start_seconds = get_monotonic_seconds();
    for (int i = 0; i < SELLER_COUNT; i++)
        start_seller(scenario);
    int killed_count = wait_for_sellers(start_seconds);

    long long sold_count = run_command(redis, "GET sale:sold");
    printf("  sold %lld of %d in %.2f s: ", sold_count, INITIAL_STOCK,
           get_monotonic_seconds() - start_seconds);
    if (sold_count == INITIAL_STOCK)
        puts("exact");
    else
        printf("%s by %lld\n", sold_count > INITIAL_STOCK ? "OVERSOLD" : "UNDERSOLD",
               llabs(sold_count - INITIAL_STOCK));
    return sold_count == INITIAL_STOCK && killed_count == scenario->kill_holder;
}

int main(int argc, char **argv)
{
    static const sale_scenario scenarios[] = {
        {.title = "Without a lock", .use_lock = false},
        {.title = "With nxlock", .use_lock = true},
        {.title = "With nxlock, and a seller killed while holding it",
         .use_lock = true,
         .kill_holder = true},
    };
    if (argc != 2)
        errx(2, "usage: flash_sale SOCKET");
    socket_path = argv[1];
    redisContext *redis = connect_to_redis();

    printf("%d processes sell %d items. Each reads the stock, then writes it back less one.\n",
           SELLER_COUNT, INITIAL_STOCK);
    for (size_t i = 0; i < sizeof scenarios / sizeof scenarios[0]; i++)
        if (!run_sale(redis, &scenarios[i]) && scenarios[i].use_lock)
            errx(1, "scenario \"%s\" failed: wrong sold count or killed count", scenarios[i].title);
    redisFree(redis);
    return 0;
}
