#include "output/table.h"

#include "output/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Over 100,000 typical rows. Unused pages of the buffer are not resident. */
static constexpr size_t FLUSH_THRESHOLD_BYTES = 12 << 20;
static constexpr size_t MAX_ROW_BYTES = TABLE_MAX_COLUMN_COUNT * (1 + sizeof(escaped_text));
/* A wider cell shifts the rest of its row instead of widening the column. */
static constexpr size_t MAX_COLUMN_WIDTH = 80;
static constexpr size_t COLUMN_GAP = 2;

/* Prints the row that starts at `cell`, and returns the start of the next row. */
static const char *print_row(const table *rows, const char *cell)
{
    size_t remaining_width = rows->line_width ? rows->line_width : SIZE_MAX;
    size_t padding = 0;
    (void)fputs(rows->indent, stdout);
    for (size_t i = 0; i < rows->column_count; i++) {
        const char *text = cell + 1;
        for (; *text && padding && remaining_width; padding--, remaining_width--)
            (void)putchar_unlocked(' ');
        size_t width = *text && remaining_width
                           ? text_print_truncated((text_color)*cell, text, remaining_width)
                           : 0;
        remaining_width -= width;
        padding += COLUMN_GAP + (width < rows->widths[i] ? rows->widths[i] - width : 0);
        cell = strchr(text, '\0') + 1;
    }
    (void)putchar_unlocked('\n');
    return cell;
}

static void flush_rows(table *rows)
{
    for (size_t offset = 0; offset < rows->buffer_length;)
        offset = (size_t)(print_row(rows, rows->cells + offset) - rows->cells);
    rows->buffer_length = 0;
}

void table_add_cell(table *rows, text_color color, const char *text)
{
    if (!rows->cells)
        rows->cells = check_allocation(malloc(FLUSH_THRESHOLD_BYTES + MAX_ROW_BYTES));
    size_t length = strnlen(text, sizeof(escaped_text) - 1);
    char *cell = rows->cells + rows->buffer_length;
    *cell = (char)color;
    *(char *)mempcpy(cell + 1, text, length) = '\0';
    rows->buffer_length += 1 + length + 1;

    size_t width = text_get_width(text);
    if (width > rows->widths[rows->next_column] && width <= MAX_COLUMN_WIDTH)
        rows->widths[rows->next_column] = width;
    rows->next_column = (rows->next_column + 1) % rows->column_count;
    if (rows->next_column == 0 && rows->buffer_length > FLUSH_THRESHOLD_BYTES)
        flush_rows(rows);
}

void table_add_header(table *rows, const char *const *titles)
{
    for (size_t i = 0; i < rows->column_count; i++)
        table_add_cell(rows, COLOR_BOLD, titles[i]);
}

void table_finish(table *rows)
{
    flush_rows(rows);
    free(rows->cells);
}
