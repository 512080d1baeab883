#include "clock.h"
#include "commands/commands.h"
#include "options.h"
#include "output/lock_text.h"
#include "output/report.h"
#include "session.h"

#include <stdio.h>
#include <string.h>

enum { OPTION_OWNER = FIRST_SUBCOMMAND_OPTION, OPTION_NOW, OPTION_EXPIRE, OPTION_REASON };

static nxl_break_options parse_break_options(command_line *args)
{
    nxl_break_options options = NXL_BREAK_OPTIONS_INIT;
    for (int option = 0; (option = options_read_next(args)) != -1;) {
        if (option == OPTION_OWNER)
            options.owner = optarg;
        else if (option == OPTION_REASON)
            options.reason = optarg;
        else if (option == OPTION_NOW)
            options.now = true;
        else
            options.expire_ms = options_parse_duration(args, "--expire", 1, NXL_LEASE_MAX_MS);
    }
    if (options.now && options.expire_ms)
        options_fail(args, "--now and --expire are mutually exclusive");
    if (options.reason && strlen(options.reason) > NXL_REASON_MAX)
        options_fail(args, "--reason must be at most %d bytes long, not %zu", NXL_REASON_MAX,
                     strlen(options.reason));
    if (options.reason && options.expire_ms)
        options_fail(args,
                     "--reason and --expire are mutually exclusive: --expire revokes no hold");
    /* An unset shell variable gives an empty --owner, which must not match every holder. */
    if (options.owner && !*options.owner)
        options_fail(args, "--owner must not be empty");
    return options;
}

static void print_break_result(const nxl_state *lock, const nxl_break_options *options)
{
    const char *title = options->now ? "deleted" : "broke";
    int64_t max_remaining_ms = 0;
    size_t omitted_count = lock->holder_count;
    for (const nxl_party *const *holder = lock->holders; *holder; holder++, omitted_count--) {
        lock_text_print_holder(options->expire_ms ? "holder" : title, lock, *holder);
        max_remaining_ms = max_ms(max_remaining_ms, (*holder)->left_ms);
        printf("\n");
    }
    if (omitted_count)
        printf("The same applies to %zu more holders.\n", omitted_count);
    escaped_text name;
    text_escape(&name, lock->name);
    if (!lock->holder_count)
        printf("\"%s\" on %s is free: there is nothing to break.\n", name.text, lock->server);
    else if (options->expire_ms)
        printf("\"%s\" now expires in %s.\n", name.text,
               text_format_duration(options->expire_ms).text);
    else if (options->now)
        printf("The hold on \"%s\" is deleted. Its holder may still be running.\n", name.text);
    else if (omitted_count)
        printf("Each hold on \"%s\" ends once its holder has stopped.\n", name.text);
    else
        printf("The hold on \"%s\" ends once its holder has stopped, in %s at the latest.\n",
               name.text, text_format_duration(max_remaining_ms).text);
    if (!options->now && !options->expire_ms && max_remaining_ms > NXL_LEASE_DEFAULT_MS)
        printf("If you know that the holder is dead, --now deletes the lock immediately.\n");
}

/* Returns a hint for a break without options that was rejected, or nullptr. */
static const char *get_hint(const nxl_state *lock)
{
    const nxl_party *holder = lock->holders[0];
    if (!holder || (!holder->owner_size && strcmp(lock->key, lock->name) == 0))
        return nullptr;
    if (lock->kind == NXL_KIND_FOREIGN && strcmp(lock->key, lock->name) == 0)
        return "if the key is a lock, stop its holder and pass the owner that `status` shows to "
               "--owner, with --now or --expire TIME";
    if (lock->kind == NXL_KIND_DONE)
        return "--now deletes the done marker, so that the command can run again";
    if (holder->left_ms == NXL_FOREVER)
        return "--expire TIME sets a TTL on the lock; if no process is running "
               "under it, --now deletes it";
    return "stop the holder and let the lock expire, or stop it and delete the lock with --now";
}

static int report_conflict(nxl_client *client, const char *name, const nxl_break_options *options)
{
    report_message("%s", nxl_last_error());
    const nxl_state *lock = nullptr;
    if (!options->now && !options->expire_ms && nxl_inspect(client, name, &lock) == NXL_OK) {
        const char *hint = get_hint(lock);
        if (hint)
            report_message("%s", hint);
    }
    nxl_state_free(lock);
    return EXIT_BUSY;
}

static int execute_break(command_line *args)
{
    nxl_break_options options = parse_break_options(args);
    const char *name = options_read_name(args);
    options_expect_end(args);

    text_init();
    nxl_client *client = session_open(args, SESSION_NON_LOCKING);
    const nxl_state *lock = nullptr;
    nxl_status status = nxl_break(client, name, &options, &lock);
    if (status == NXL_CONFLICT)
        return session_close(client, report_conflict(client, name, &options));
    if (status != NXL_OK)
        return session_close(client, report_status(status));
    print_break_result(lock, &options);
    nxl_state_free(lock);
    return session_close(client, flush_stdout());
}

const subcommand break_subcommand = {
    .name = "break",
    .summary = "revoke a lock",
    .usage = "Usage: nxlock break [OPTION]... NAME\n\n"
             "Revokes the lock, and prints its holder. The holder detects this at its next\n"
             "renewal and stops; the next waiter acquires after the release or lease expiry.\n"
             "Exits 1 if the lock cannot be revoked, and 75 if ID does not hold NAME.\n",
    .options_help =
        "      --owner ID        revoke only this holder, as `status` shows it\n"
        "      --reason TEXT     shown on the holder's stderr and in the history\n"
        "      --now             delete the lock, even though its holder may be running\n"
        "      --expire TIME     set this TTL on a lock that has none\n",
    .examples = "  nxlock break --reason 'disk replacement' backup\n"
                "  nxlock break --owner \"$id\" --now deploy\n"
                "  nxlock break --expire 5m legacy-job\n",
    .options = (const struct option[]){{"owner", required_argument, nullptr, OPTION_OWNER},
                                       {"reason", required_argument, nullptr, OPTION_REASON},
                                       {"now", no_argument, nullptr, OPTION_NOW},
                                       {"expire", required_argument, nullptr, OPTION_EXPIRE},
                                       {}},
    .run = execute_break,
};
