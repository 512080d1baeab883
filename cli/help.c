#include "help.h"

#include "output/report.h"

#include <stdio.h>

static const char common_options[] =
    "      --url URL         server URL (default: $NXLOCK_URL, then $REDIS_URL)\n"
    "      --verbose         log progress to stderr\n"
    "  -h, --help            print this help\n"
    "  -V, --version         print the version\n";

static const struct {
    unsigned option_group;
    const char *text;
} shared_options[] = {
    {OPTION_GROUP_WAIT, "  -n, --nonblock        fail immediately if the lock is busy\n"
                        "  -w, --wait TIME       time out after TIME, which includes connecting\n"
                        "  -E, --conflict-exit-code N\n"
                        "                        exit status if the lock is busy\n"},
    {OPTION_GROUP_LEASE,
     "      --lease TIME      time until the lock expires unless it is renewed\n"},
    {OPTION_GROUP_HOLDER,
     "      --label TEXT      label shown to waiters and by status and list\n"
     "      --heal            set a TTL on another client's lock that has none\n"},
    {OPTION_GROUP_COMMAND,
     "      --max-hold TIME   terminate the command within TIME of acquiring\n"
     "      --grace TIME      time between the stop signal and SIGKILL\n"
     "      --stop-signal SIGNAL\n"
     "                        signal that asks the command to exit (default: TERM)\n"
     "      --signal-target TARGET\n"
     "                        send signals to the command's group (default) or child\n"
     "      --on-outage ACTION\n"
     "                        suspend or stop the command if renewal keeps failing\n"
     "      --history         record the run for `history` and `status --ran-within`\n"
     "  -c, --command STRING  run STRING with $SHELL\n"},
    {OPTION_GROUP_JSON, "      --json            print JSON, with stable field names\n"},
};

static const char footer[] =
    "TIME is seconds, or has units: 1.5, 250ms, 30s, 5m, 1h30m, 1d, 1w.\n"
    "Exit status: 1 busy, 64 usage, 69 server unavailable, 75 lock lost, 77 denied;\n"
    "otherwise 0, or that of the command. The manual is nxlock(1).\n";

int help_print_overview(const subcommand *const *subcommands)
{
    printf("Usage: nxlock [--url URL] SUBCOMMAND [ARG]...\n\n"
           "Distributed locks on Redis.\n\n"
           "Subcommands, each with its own --help:\n");
    for (; *subcommands; subcommands++)
        printf("  %-9s %s\n", (*subcommands)->name, (*subcommands)->summary);
    printf("\nOptions:\n%s\n"
           "Examples:\n"
           "  export NXLOCK_URL=redis://locks.example:6379\n"
           "  nxlock run -n backup ./backup.sh\n"
           "  nxlock status backup\n"
           "  id=$(nxlock acquire --lease 10m deploy); nxlock release deploy \"$id\"\n\n%s",
           common_options, footer);
    return flush_stdout();
}

int help_print_subcommand(const subcommand *command)
{
    printf("%s\nOptions:\n%s", command->usage, command->options_help ? command->options_help : "");
    for (size_t i = 0; i < sizeof shared_options / sizeof *shared_options; i++)
        if (shared_options[i].option_group & command->option_groups)
            printf("%s", shared_options[i].text);
    printf("%s\nExamples:\n%s\n%s", common_options, command->examples, footer);
    return flush_stdout();
}
