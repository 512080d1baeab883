/* Describes a subcommand to the option parser and to --help. */
#ifndef NXLOCK_CLI_SUBCOMMAND_H
#define NXLOCK_CLI_SUBCOMMAND_H

#include <getopt.h>

/* Groups of options that subcommands share. Every subcommand also accepts --url, --verbose,
 * --help and --version. */
enum : unsigned {
    OPTION_GROUP_WAIT = 1 << 0,    /* -n, -w, -E */
    OPTION_GROUP_LEASE = 1 << 1,   /* --lease */
    OPTION_GROUP_HOLDER = 1 << 2,  /* --label, --heal */
    OPTION_GROUP_COMMAND = 1 << 3, /* --grace, -c, etc.; options end at the first operand */
    OPTION_GROUP_JSON = 1 << 4     /* --json */
};

/* The getopt value of a subcommand-specific option is its letter, or counts up from this. */
constexpr int FIRST_SUBCOMMAND_OPTION = 512;

typedef struct command_line command_line;

typedef struct subcommand {
    const char *name;
    const char *summary;            /* a line of `nxlock --help` */
    const char *usage;              /* synopsis and description in its --help */
    const char *options_help;       /* help for `options`; may be null */
    const char *examples;           /* last section of its --help */
    unsigned option_groups;         /* OPTION_GROUP_* bits */
    const struct option *options;   /* subcommand-specific, zero-terminated; may be null */
    int (*run)(command_line *args); /* returns the exit status */
} subcommand;

#endif
