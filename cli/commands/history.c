#include "commands/commands.h"
#include "options.h"
#include "output/json.h"
#include "output/report.h"
#include "output/table.h"
#include "session.h"

#include <stdio.h>
#include <string.h>

static void add_run_row(table *rows, const nxl_run_info *run)
{
    static const text_color OUTCOME_COLORS[] = {[NXL_OUTCOME_RUNNING] = COLOR_YELLOW,
                                                [NXL_OUTCOME_SUCCEEDED] = COLOR_GREEN,
                                                [NXL_OUTCOME_FAILED] = COLOR_RED,
                                                [NXL_OUTCOME_LOST] = COLOR_RED};
    short_text exit_status = {"-"};
    if (run->exit_status != NXL_NO_EXIT_STATUS)
        (void)snprintf(exit_status.text, sizeof exit_status.text, "%d", run->exit_status);
    table_add_cell(rows, COLOR_PLAIN, text_format_timestamp(run->started_at_ms).text);
    table_add_cell(rows, OUTCOME_COLORS[run->outcome], nxl_outcome_name(run->outcome));
    table_add_cell(rows, COLOR_PLAIN, exit_status.text);
    table_add_cell(rows, COLOR_PLAIN,
                   run->duration_ms < 0 ? "-" : text_format_duration(run->duration_ms).text);
    escaped_text text;
    table_add_cell(rows, COLOR_PLAIN, text_format_process(&text, run->host, run->pid));
    table_add_cell(rows, COLOR_PLAIN, text_escape(&text, run->program));
    table_add_cell(rows, COLOR_PLAIN, text_escape(&text, run->label));
    table_add_cell(rows, COLOR_PLAIN, text_escape(&text, run->reason));
}

static void print_history(const nxl_history *history, const char *name)
{
    if (!history->run_count) {
        escaped_text text;
        printf("No run of \"%s\" is recorded.\n", text_escape(&text, name));
        return;
    }
    table rows = {.column_count = 8, .indent = ""};
    table_add_header(&rows, (const char *[]){"STARTED", "OUTCOME", "EXIT", "DURATION", "HOLDER",
                                             "PROGRAM", "LABEL", "REASON"});
    for (const nxl_run_info *const *run = history->runs; *run; run++)
        add_run_row(&rows, *run);
    table_finish(&rows);
}

static int execute_history(command_line *args)
{
    options_read_next(args);
    const char *name = options_read_name(args);
    options_expect_end(args);

    text_init();
    nxl_client *client = session_open(args, SESSION_NON_LOCKING);
    const nxl_history *history = nullptr;
    nxl_status status = nxl_history_get(client, name, &history);
    if (status != NXL_OK)
        return session_close(client, report_status(status));
    if (args->json) {
        json_print_history(history);
        printf("\n");
    } else {
        print_history(history, name);
    }
    nxl_history_free(history);
    return session_close(client, flush_stdout());
}

const subcommand history_subcommand = {
    .name = "history",
    .summary = "show the recorded runs of a name",
    .usage = "Usage: nxlock history [OPTION]... NAME\n\n"
             "Shows the last 100 runs of NAME, newest first: running, succeeded, failed or lost.\n"
             "`once --every` records its runs; `run`, `once --for` and `cached` need --history.\n",
    .examples = "  nxlock history backup\n"
                "  nxlock history --json backup | jq -r '.runs[0].outcome'\n",
    .option_groups = OPTION_GROUP_JSON,
    .run = execute_history,
};
