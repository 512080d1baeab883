/* Command-line parsing. Any error exits the process with EXIT_USAGE, so parse the whole command
 * line before opening a session. */
#ifndef NXLOCK_CLI_OPTIONS_H
#define NXLOCK_CLI_OPTIONS_H

#include "subcommand.h"

#include <nxlock.h>

typedef enum outage_action : unsigned char {
    OUTAGE_ACTION_DEFAULT, /* suspend if the lease exceeds the validity time */
    OUTAGE_ACTION_SUSPEND,
    OUTAGE_ACTION_STOP,
} outage_action;

struct command_line {
    const subcommand *subcommand;
    int argc;
    char **argv;

    char *url; /* from --url, or null */
    bool verbose;
    bool json;
    int64_t wait_ms;      /* NXL_FOREVER unless given */
    int busy_exit_status; /* from -E; EXIT_BUSY unless given */
    nxl_options lock;     /* lease_ms, label, heal, grace_ms and max_hold_ms */
    /* How long to retry while the server is unavailable at the start; from -w. */
    int64_t connect_timeout_ms;
    int64_t shutdown_grace_ms; /* --grace, which unlike lock.grace_ms the lease does not limit */
    int stop_signal;           /* SIGTERM unless given */
    bool signals_child_only;   /* --signal-target child */
    outage_action on_outage;
    int64_t ticket_lease_ms;      /* with --ticket, if the id has it; otherwise 0 */
    int64_t lease_margin_ms;      /* how long the lock's record outlasts the validity time */
    int64_t history_retention_ms; /* 0 unless the run is recorded */
    char *shell_argv[4];          /* $SHELL -c STRING, if -c was given */
};

/* Initializes `args` and parses the options before the subcommand name. Returns true if --help
 * is among them. */
bool options_parse_global(command_line *args, int argc, char **argv);

/* Continues parsing after the subcommand name, which must be the last operand read. */
void options_select_subcommand(command_line *args, const subcommand *command);

/* Returns --url, $NXLOCK_URL or $REDIS_URL. Exits with a usage error if none is set. */
const char *options_get_url(const command_line *args);

void options_free(command_line *args);

/* Stores shared options in `args` until it reaches a subcommand-specific option, and returns
 * that option, with its value in `optarg`. Returns -1 when only operands remain. --help and
 * --version exit the process. */
int options_read_next(command_line *args);

/* Returns the next operand, or nullptr. */
const char *options_read_optional_operand(command_line *args);

/* Returns the next operand. `operand_name` names it in the error if it is missing. */
const char *options_read_operand(command_line *args, const char *operand_name);

/* Returns the next operand, validated as a lock name. */
const char *options_read_name(command_line *args);

/* Returns the remaining operands as an argv: [--] COMMAND [ARG]... or -c STRING. */
char **options_read_command(command_line *args);

/* Fails if an operand remains. */
void options_expect_end(command_line *args);

/* Parse `optarg` and check its inclusive range. `option` names the option in the error. */
int64_t options_parse_duration(const command_line *args, const char *option, int64_t min_ms,
                               int64_t max_ms);
int options_parse_integer(const command_line *args, const char *option, int min, int max);

/* Returns `name` if it is a valid lock name. `source` names the operand or option in the error. */
const char *options_validate_name(const command_line *args, const char *source, const char *name);

/* Prints a usage error and exits. Pass user input through sanitize_argument(). */
[[gnu::format(printf, 2, 3)]] [[noreturn]] void options_fail(const command_line *args,
                                                             const char *format, ...);

#endif
