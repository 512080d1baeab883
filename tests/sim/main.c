/* The simulator's command line. */
#include "deployment.h"
#include "runner.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: sim [-d DEPLOYMENT] [-s SCENARIO] [-j JOBS] [-k] [-t] FIRST_SEED COUNT\n"
    "       sim [-d DEPLOYMENT] [-s SCENARIO] SEED\n"
    "The second form prints the schedule as a trace.\n"
    "  -d  single, quorum, sentinel, cluster or proxy; by default the seed selects one\n"
    "  -j  run in JOBS processes; 0 means one for each CPU\n"
    "  -k  keep going after a failure\n"
    "  -t  print the trace of every schedule\n"
    "  -s  concentrate on one kind of race:\n";

[[noreturn]] static void exit_with_usage()
{
    fputs(USAGE, stderr);
    for (size_t i = 0; i < SCENARIO_COUNT; i++)
        fprintf(stderr, "        %s\n", SCENARIOS[i].name);
    exit(2);
}

static const deployment *parse_deployment(const char *name)
{
    const deployment *const deployments[] = {&SINGLE, &QUORUM, &SENTINEL, &CLUSTER, &PROXY};
    for (size_t i = 0; i < COUNT_OF(deployments); i++)
        if (strcmp(deployments[i]->name, name) == 0)
            return deployments[i];
    exit_with_usage();
}

static const scenario *parse_scenario(const char *name)
{
    for (size_t i = 0; i < SCENARIO_COUNT; i++)
        if (strcmp(SCENARIOS[i].name, name) == 0)
            return &SCENARIOS[i];
    exit_with_usage();
}

static uint64_t parse_number(const char *text)
{
    char *end = nullptr;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end)
        exit_with_usage();
    return number;
}

static size_t parse_job_count(const char *text)
{
    uint64_t count = parse_number(text);
    if (count > MAX_JOBS)
        exit_with_usage();
    cpu_set_t cpus;
    if (count == 0)
        count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (uint64_t)CPU_COUNT(&cpus) : 1;
    return count;
}

int main(int argc, char **argv)
{
    runner_options options = {.job_count = 1};
    for (int option; (option = getopt(argc, argv, "d:j:ks:t")) != -1;) {
        if (option == 'd')
            options.schedule.deployment = parse_deployment(optarg);
        else if (option == 'j')
            options.job_count = parse_job_count(optarg);
        else if (option == 'k')
            options.keep_going = true;
        else if (option == 's')
            options.schedule.scenario = parse_scenario(optarg);
        else if (option == 't')
            options.schedule.is_tracing = true;
        else
            exit_with_usage();
    }
    bool has_count = argc - optind == 2;
    if (!has_count && argc - optind != 1)
        exit_with_usage();
    options.first_seed = parse_number(argv[optind]);
    options.seed_count = has_count ? parse_number(argv[optind + 1]) : 1;
    options.schedule.is_tracing |= !has_count;
    if (options.schedule.is_tracing)
        options.job_count = 1;
    setvbuf(stdout, nullptr, _IOLBF, 0);
    return run_schedules(&options) ? 0 : 1;
}
