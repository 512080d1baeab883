#include "options.h"

#include "help.h"
#include "output/report.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPTION_URL = UCHAR_MAX + 1,
    OPTION_VERBOSE,
    OPTION_LEASE,
    OPTION_LABEL,
    OPTION_HEAL,
    OPTION_GRACE,
    OPTION_MAX_HOLD,
    OPTION_STOP_SIGNAL,
    OPTION_SIGNAL_TARGET,
    OPTION_HISTORY,
    OPTION_ON_OUTAGE,
    OPTION_JSON
};

static const struct {
    unsigned option_group; /* 0: accepted by every subcommand */
    struct option option;
} shared_options[] = {
    {0, {"url", required_argument, nullptr, OPTION_URL}},
    {0, {"verbose", no_argument, nullptr, OPTION_VERBOSE}},
    {0, {"help", no_argument, nullptr, 'h'}},
    {0, {"version", no_argument, nullptr, 'V'}},
    {OPTION_GROUP_WAIT, {"nonblock", no_argument, nullptr, 'n'}},
    {OPTION_GROUP_WAIT, {"nonblocking", no_argument, nullptr, 'n'}},
    {OPTION_GROUP_WAIT, {"nb", no_argument, nullptr, 'n'}},
    {OPTION_GROUP_WAIT, {"wait", required_argument, nullptr, 'w'}},
    {OPTION_GROUP_WAIT, {"timeout", required_argument, nullptr, 'w'}},
    {OPTION_GROUP_WAIT, {"conflict-exit-code", required_argument, nullptr, 'E'}},
    {OPTION_GROUP_LEASE, {"lease", required_argument, nullptr, OPTION_LEASE}},
    {OPTION_GROUP_HOLDER, {"label", required_argument, nullptr, OPTION_LABEL}},
    {OPTION_GROUP_HOLDER, {"heal", no_argument, nullptr, OPTION_HEAL}},
    {OPTION_GROUP_COMMAND, {"grace", required_argument, nullptr, OPTION_GRACE}},
    {OPTION_GROUP_COMMAND, {"max-hold", required_argument, nullptr, OPTION_MAX_HOLD}},
    {OPTION_GROUP_COMMAND, {"stop-signal", required_argument, nullptr, OPTION_STOP_SIGNAL}},
    {OPTION_GROUP_COMMAND, {"signal-target", required_argument, nullptr, OPTION_SIGNAL_TARGET}},
    {OPTION_GROUP_COMMAND, {"on-outage", required_argument, nullptr, OPTION_ON_OUTAGE}},
    {OPTION_GROUP_COMMAND, {"history", no_argument, nullptr, OPTION_HISTORY}},
    {OPTION_GROUP_COMMAND, {"command", required_argument, nullptr, 'c'}},
    {OPTION_GROUP_JSON, {"json", no_argument, nullptr, OPTION_JSON}},
};

/* ---- Values ---- */

void options_fail(const command_line *args, const char *format, ...)
{
    char message[1024];
    va_list format_arguments;
    va_start(format_arguments, format);
    (void)vsnprintf(message, sizeof message, format, format_arguments);
    va_end(format_arguments);
    const char *name = args->subcommand ? args->subcommand->name : "";
    report_message("%s\nTry 'nxlock %s%s--help'.", message, name, *name ? " " : "");
    exit(EXIT_USAGE);
}

int64_t options_parse_duration(const command_line *args, const char *option, int64_t min_ms,
                               int64_t max_ms)
{
    constexpr int64_t day_ms = INT64_C(24) * 60 * 60 * 1000;
    int64_t duration_ms = 0;
    if (nxl_parse_time(optarg, &duration_ms) != NXL_OK)
        options_fail(args,
                     "%s must be a duration such as 1.5, 250ms, 30s, 5m, 1h30m or 1d, not \"%s\"",
                     option, sanitize_argument(optarg).text);
    if (duration_ms < min_ms)
        options_fail(args, "%s must be at least %" PRId64 " ms, not \"%s\"", option, min_ms,
                     sanitize_argument(optarg).text);
    if (duration_ms > max_ms)
        options_fail(args, "%s must be at most %" PRId64 " days, not \"%s\"", option,
                     max_ms / day_ms, sanitize_argument(optarg).text);
    return duration_ms;
}

int options_parse_integer(const command_line *args, const char *option, int min, int max)
{
    char *end = nullptr;
    long number = strtol(optarg, &end, 10);
    if (end == optarg || *end || number < min || number > max)
        options_fail(args, "%s must be an integer from %d to %d, not \"%s\"", option, min, max,
                     sanitize_argument(optarg).text);
    return (int)number;
}

const char *options_validate_name(const command_line *args, const char *source, const char *name)
{
    if (!*name || strlen(name) > NXL_NAME_MAX)
        options_fail(args, "%s must be 1 to %d bytes long, not %zu", source, NXL_NAME_MAX,
                     strlen(name));
    return name;
}

/* Parses a number, or a name in any case with or without "SIG". Returns 0 if `text` is neither. */
static int parse_signal(const char *text)
{
    const char *name = strncasecmp(text, "SIG", strlen("SIG")) == 0 ? text + strlen("SIG") : text;
    for (int number = 1; number <= SIGRTMAX; number++) {
        char digits[16];
        char realtime_name[24];
        (void)snprintf(digits, sizeof digits, "%d", number);
        (void)snprintf(realtime_name, sizeof realtime_name,
                       number == SIGRTMIN ? "RTMIN" : "RTMIN+%d", number - SIGRTMIN);
        const char *known_name = number >= SIGRTMIN ? realtime_name : sigabbrev_np(number);
        if (known_name && (strcmp(text, digits) == 0 || strcasecmp(name, known_name) == 0))
            return number;
    }
    return 0;
}

static int parse_stop_signal(const command_line *args)
{
    int number = parse_signal(optarg);
    if (!number)
        options_fail(args, "--stop-signal must be a signal such as INT, SIGQUIT or 15, not \"%s\"",
                     sanitize_argument(optarg).text);
    if (number == SIGSTOP || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU ||
        number == SIGCONT)
        options_fail(args, "--stop-signal must not be a job control signal such as \"%s\"",
                     sanitize_argument(optarg).text);
    return number;
}

static outage_action parse_outage_action(const command_line *args)
{
    if (strcmp(optarg, "suspend") == 0)
        return OUTAGE_ACTION_SUSPEND;
    if (strcmp(optarg, "stop") != 0)
        options_fail(args, "--on-outage must be suspend or stop, not \"%s\"",
                     sanitize_argument(optarg).text);
    return OUTAGE_ACTION_STOP;
}

/* ---- Options ---- */

/* The option arguments of getopt_long(). */
typedef struct getopt_table {
    struct option options[40];
    size_t option_count;
    char short_options[84];
} getopt_table;

static void add_getopt_option(getopt_table *table, const struct option *option)
{
    assert(table->option_count + 1 < sizeof table->options / sizeof *table->options);
    table->options[table->option_count++] = *option;
    if (option->val > UCHAR_MAX)
        return;
    char *end = strchr(table->short_options, '\0');
    end[0] = (char)option->val;
    end[1] = option->has_arg ? ':' : '\0';
}

/* If `command` is null, builds the table for the options before the subcommand name. */
static getopt_table build_getopt_table(const subcommand *command)
{
    getopt_table table = {};
    unsigned option_groups = command ? command->option_groups : 0;
    bool ends_at_operand = !command || option_groups & OPTION_GROUP_COMMAND;
    (void)snprintf(table.short_options, sizeof table.short_options,
                   "%s:", ends_at_operand ? "+" : "");
    for (size_t i = 0; i < sizeof shared_options / sizeof *shared_options; i++)
        if (!shared_options[i].option_group || shared_options[i].option_group & option_groups)
            add_getopt_option(&table, &shared_options[i].option);
    for (const struct option *specific = command ? command->options : nullptr;
         specific && specific->name; specific++)
        add_getopt_option(&table, specific);
    return table;
}

static void store_url(command_line *args)
{
    free(args->url);
    args->url = check_allocation(strdup(optarg));
    /* `optarg` points into argv, which ps(1) shows to every user of the machine. */
    if (strchr(optarg, '@') || strcasestr(optarg, "password="))
        memset(optarg, '*', strlen(optarg));
}

static void store_shell_command(command_line *args, char *text)
{
    char *shell_argv = getenv("SHELL");
    args->shell_argv[0] = shell_argv && *shell_argv ? shell_argv : "/bin/sh";
    args->shell_argv[1] = "-c";
    args->shell_argv[2] = text;
}

/* Returns false if `option` is not a shared one. */
static bool parse_shared_option(command_line *args, int option)
{
    switch (option) {
    case OPTION_URL:
        store_url(args);
        return true;
    case OPTION_VERBOSE:
        args->verbose = true;
        return true;
    case OPTION_JSON:
        args->json = true;
        return true;
    case 'V':
        printf("nxlock %s\n", nxl_version());
        exit(flush_stdout());
    case 'n':
        args->wait_ms = args->connect_timeout_ms = 0;
        return true;
    case 'w':
        args->wait_ms = options_parse_duration(args, "--wait", 0, NXL_FOREVER);
        args->connect_timeout_ms = args->wait_ms;
        return true;
    case 'E':
        args->busy_exit_status = options_parse_integer(args, "-E", 0, UCHAR_MAX);
        return true;
    case OPTION_LEASE:
        args->lock.lease_ms =
            options_parse_duration(args, "--lease", NXL_LEASE_MIN_MS, NXL_LEASE_MAX_MS);
        return true;
    case OPTION_LABEL:
        if (strlen(optarg) > NXL_LABEL_MAX)
            options_fail(args, "--label must be at most %d bytes long, not %zu", NXL_LABEL_MAX,
                         strlen(optarg));
        args->lock.label = optarg;
        return true;
    case OPTION_HEAL:
        args->lock.heal = true;
        return true;
    case OPTION_GRACE: {
        /* The library treats grace_ms == 0 as unset. */
        int64_t grace_ms = options_parse_duration(args, "--grace", 0, NXL_LEASE_MAX_MS);
        args->shutdown_grace_ms = grace_ms ? grace_ms : 1;
        return true;
    }
    case OPTION_MAX_HOLD:
        args->lock.max_hold_ms =
            options_parse_duration(args, "--max-hold", NXL_LEASE_MIN_MS, NXL_LEASE_MAX_MS);
        return true;
    case OPTION_STOP_SIGNAL:
        args->stop_signal = parse_stop_signal(args);
        return true;
    case OPTION_SIGNAL_TARGET:
        args->signals_child_only = strcmp(optarg, "child") == 0;
        if (!args->signals_child_only && strcmp(optarg, "group") != 0)
            options_fail(args, "--signal-target must be group or child, not \"%s\"",
                         sanitize_argument(optarg).text);
        return true;
    case OPTION_ON_OUTAGE:
        args->on_outage = parse_outage_action(args);
        return true;
    case OPTION_HISTORY:
        args->history_retention_ms = NXL_HISTORY_RETENTION_MS;
        return true;
    case 'c':
        store_shell_command(args, optarg);
        return true;
    default:
        return false;
    }
}

[[noreturn]] static void fail_on_getopt_error(const command_line *args, const getopt_table *table,
                                              int getopt_result)
{
    const char *argument = args->argv[optind - 1];
    if (getopt_result == ':')
        options_fail(args, "%s requires a value", sanitize_argument(argument).text);
    if (optopt > UCHAR_MAX ||
        (optopt && strchr(table->short_options, optopt) && strchr(argument, '=')))
        options_fail(args, "%s: the option takes no value", sanitize_argument(argument).text);
    const char letter[] = {'-', (char)optopt, '\0'};
    options_fail(args, "unknown option %s", sanitize_argument(optopt ? letter : argument).text);
}

/* Like options_read_next(), but returns 'h' for --help instead of exiting. */
static int read_unshared_option(command_line *args)
{
    getopt_table table = build_getopt_table(args->subcommand);
    for (;;) {
        int option =
            getopt_long(args->argc, args->argv, table.short_options, table.options, nullptr);
        if (option == '?' || option == ':')
            fail_on_getopt_error(args, &table, option);
        if (!parse_shared_option(args, option))
            return option;
    }
}

bool options_parse_global(command_line *args, int argc, char **argv)
{
    *args = (command_line){.argc = argc,
                           .argv = argv,
                           .wait_ms = NXL_FOREVER,
                           .busy_exit_status = EXIT_BUSY,
                           .stop_signal = SIGTERM,
                           .lock = NXL_OPTIONS_INIT};
    return read_unshared_option(args) == 'h';
}

void options_select_subcommand(command_line *args, const subcommand *command)
{
    args->subcommand = command;
    args->argv += optind - 1;
    args->argc -= optind - 1;
    optind = 0; /* resets getopt_long() */
}

const char *options_get_url(const command_line *args)
{
    if (args->url)
        return args->url;
    const char *url = getenv("NXLOCK_URL");
    if (!url || !*url)
        url = getenv("REDIS_URL");
    if (!url || !*url)
        options_fail(args, "no server URL: pass --url, or set NXLOCK_URL or REDIS_URL, as in\n"
                           "  export NXLOCK_URL=redis://locks.example:6379");
    return url;
}

void options_free(command_line *args)
{
    free(args->url);
}

int options_read_next(command_line *args)
{
    int option = read_unshared_option(args);
    if (option == 'h')
        exit(help_print_subcommand(args->subcommand));
    return option;
}

/* ---- Operands ---- */

const char *options_read_optional_operand(command_line *args)
{
    return optind < args->argc ? args->argv[optind++] : nullptr;
}

const char *options_read_operand(command_line *args, const char *operand_name)
{
    const char *operand = options_read_optional_operand(args);
    if (!operand)
        options_fail(args, "%s is missing", operand_name);
    return operand;
}

const char *options_read_name(command_line *args)
{
    return options_validate_name(args, "NAME", options_read_operand(args, "NAME"));
}

void options_expect_end(command_line *args)
{
    const char *extra = options_read_optional_operand(args);
    if (extra)
        options_fail(args, "unexpected argument \"%s\"", sanitize_argument(extra).text);
}

char **options_read_command(command_line *args)
{
    if (!args->shell_argv[0]) {
        const char *first = options_read_operand(args, "COMMAND");
        if (strcmp(first, "-c") == 0 || strcmp(first, "--command") == 0) {
            options_read_operand(args, "the STRING of -c");
            store_shell_command(args, args->argv[optind - 1]);
        } else {
            if (strcmp(first, "--") == 0)
                options_read_operand(args, "COMMAND");
            else if (*first == '-')
                options_fail(args, "option %s must come before NAME",
                             sanitize_argument(first).text);
            return &args->argv[optind - 1];
        }
    }
    if (optind < args->argc)
        options_fail(args, "-c takes the whole command as one argument: quote it");
    return args->shell_argv;
}
