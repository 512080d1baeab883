#include "commands/commands.h"
#include "options.h"
#include "output/json.h"
#include "output/lock_text.h"
#include "output/report.h"
#include "output/table.h"
#include "output/watch.h"
#include "session.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { OPTION_WATCH = FIRST_SUBCOMMAND_OPTION };

typedef struct listing {
    nxl_client *client;
    const char *pattern;
    bool json;
    table rows;
    size_t lock_count;
    size_t max_row_count; /* further locks are only counted */
    nxl_status status;
} listing;

/* ---- One listing ---- */

static void add_holder_cell(table *rows, const nxl_state *lock)
{
    escaped_text text;
    size_t length = strlen(lock_text_format_participant(&text, lock->holders[0]));
    if (lock->holder_count > 1)
        (void)snprintf(text.text + length, sizeof text.text - length, " +%zu",
                       lock->holder_count - 1);
    table_add_cell(rows, COLOR_PLAIN, text.text);
}

static void add_label_cell(table *rows, const nxl_state *lock)
{
    const nxl_party *holder = lock->holders[0];
    const char *annotation = lock_text_lacks_quorum(lock, holder) ? "[no majority]" : "";
    if (holder->broken)
        annotation = "[broken]";
    escaped_text text;
    char *end = stpcpy(stpcpy(text.text, annotation), *annotation && *holder->label ? " " : "");
    nxl_escape(end, 4 * NXL_LABEL_MAX + 1, holder->label, strlen(holder->label));
    table_add_cell(rows, *annotation ? COLOR_YELLOW : COLOR_PLAIN, text.text);
}

/* If the lock has several holders, the row shows the oldest. */
static void add_row(table *rows, const nxl_state *lock)
{
    const nxl_party *holder = lock->holders[0];
    bool foreign = holder->kind == NXL_KIND_FOREIGN;
    escaped_text text;
    table_add_cell(rows, COLOR_PLAIN, text_escape(&text, lock->name));
    table_add_cell(rows, foreign ? COLOR_YELLOW : COLOR_PLAIN, lock_text_format_kind(lock).text);
    add_holder_cell(rows, lock);
    table_add_cell(rows, COLOR_PLAIN, foreign ? "-" : text_format_duration(holder->age_ms).text);
    table_add_cell(rows, holder->left_ms == NXL_FOREVER ? COLOR_RED : COLOR_PLAIN,
                   text_format_duration(holder->left_ms).text);
    (void)snprintf(text.text, sizeof text.text, "%zu", lock->waiter_count);
    table_add_cell(rows, COLOR_PLAIN, lock->servers > 1 ? "-" : text.text);
    add_label_cell(rows, lock);
}

static bool add_lock(const nxl_state *lock, void *user_data)
{
    listing *list = user_data;
    if (list->json) {
        (void)fputs(list->lock_count ? ",\n" : "[\n", stdout);
        json_print_lock(lock);
    } else if (list->lock_count < list->max_row_count) {
        add_row(&list->rows, lock);
    }
    list->lock_count++;
    return !ferror(stdout);
}

/* The caller must call table_finish(). */
static void collect_locks(listing *list, size_t max_row_count)
{
    static const char *const TITLES[] = {"NAME",    "KIND",    "HOLDER", "AGE",
                                         "EXPIRES", "WAITERS", "LABEL"};
    list->rows = (table){.column_count = sizeof TITLES / sizeof *TITLES, .indent = ""};
    list->lock_count = 0;
    list->max_row_count = max_row_count;
    if (!list->json)
        table_add_header(&list->rows, TITLES);
    list->status = nxl_list(list->client, list->pattern, add_lock, list);
}

/* After a failure it prints the locks that were read, if any. The exit status reports it. */
static int print_listing(void *context)
{
    listing *list = context;
    collect_locks(list, SIZE_MAX);
    if (list->status != NXL_OK && !list->lock_count)
        list->rows.buffer_length = 0;
    table_finish(&list->rows);
    if (list->json && (list->status == NXL_OK || list->lock_count))
        (void)fputs(list->lock_count ? "\n]\n" : "[]\n", stdout);
    int flush_status = flush_stdout();
    return flush_status ? flush_status : report_status(list->status);
}

/* ---- --watch ---- */

static struct winsize get_terminal_size(void)
{
    struct winsize size = {};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || !size.ws_row || !size.ws_col)
        return (struct winsize){.ws_row = 24, .ws_col = 80};
    return size;
}

static void print_summary(const listing *list, size_t column_count)
{
    char text[80] = "";
    struct tm local_time;
    if (localtime_r(&(time_t){time(nullptr)}, &local_time))
        (void)strftime(text, sizeof text, "%T  ", &local_time);
    column_count -= text_print_truncated(COLOR_PLAIN, text, column_count);
    int length = snprintf(text, sizeof text, "%zu lock%s", list->lock_count,
                          list->lock_count == 1 ? "" : "s");
    if (list->lock_count > list->max_row_count)
        (void)snprintf(text + length, sizeof text - (size_t)length, ", the first %zu shown",
                       list->max_row_count);
    bool failed = list->status != NXL_OK;
    text_print_truncated(failed ? COLOR_RED : COLOR_PLAIN, failed ? nxl_last_error() : text,
                         column_count);
}

/* Each frame is sent in one write and changes no terminal mode, so a signal needs no cleanup and
 * the last frame stays visible. Lines are erased individually because some terminals copy a
 * cleared screen to their scrollback. */
static int draw_frame(void *context)
{
    listing *list = context;
    constexpr int RESERVED_LINE_COUNT = 4; /* summary, blank, header and cursor lines */
    struct winsize size = get_terminal_size();
    collect_locks(list, size.ws_row > RESERVED_LINE_COUNT ? size.ws_row - RESERVED_LINE_COUNT : 1);
    printf(CURSOR_HOME ERASE_LINE);
    print_summary(list, size.ws_col);
    printf("\n" ERASE_LINE "\n");
    list->rows.indent = ERASE_LINE;
    list->rows.line_width = size.ws_col;
    table_finish(&list->rows);
    printf(ERASE_BELOW);
    int flush_status = flush_stdout();
    return flush_status ? flush_status : get_exit_status(list->status);
}

static int watch_locks(listing *list)
{
    bool redraws_in_place = text_is_ansi_terminal() && !list->json;
    return watch_run_loop(redraws_in_place ? draw_frame : print_listing, list, redraws_in_place);
}

static int execute_list(command_line *args)
{
    bool watching = false;
    while (options_read_next(args) == OPTION_WATCH)
        watching = true;
    listing list = {.pattern = options_read_optional_operand(args), .json = args->json};
    options_expect_end(args);
    if (list.pattern && (!*list.pattern || strlen(list.pattern) > NXL_NAME_MAX))
        options_fail(args, "PATTERN must be 1 to %d bytes long, not %zu", NXL_NAME_MAX,
                     strlen(list.pattern));

    text_init();
    list.client = session_open(args, SESSION_NON_LOCKING);
    return session_close(list.client, watching ? watch_locks(&list) : print_listing(&list));
}

const subcommand list_subcommand = {
    .name = "list",
    .summary = "list the locks that are held",
    .usage = "Usage: nxlock list [OPTION]... [PATTERN]\n\n"
             "Lists the held locks on all shards, by name. PATTERN may have *, ? and [...];\n"
             "quote it. It is read-only.\n",
    .options_help = "      --watch           refresh the list until Ctrl-C\n",
    .examples = "  nxlock list\n"
                "  nxlock list --watch 'deploy:*'\n"
                "  nxlock list --json | jq -r '.[] | select(.waiter_count > 0).name'\n",
    .option_groups = OPTION_GROUP_JSON,
    .options = (const struct option[]){{"watch", no_argument, nullptr, OPTION_WATCH}, {}},
    .run = execute_list,
};
