/* Prints an aligned table to stdout in bounded memory. Rows are buffered to compute column
 * widths. A table larger than the buffer is printed in parts, and later parts may have wider
 * columns. */
#ifndef NXLOCK_CLI_OUTPUT_TABLE_H
#define NXLOCK_CLI_OUTPUT_TABLE_H

#include "output/text.h"

constexpr size_t TABLE_MAX_COLUMN_COUNT = 8;

/* Set `column_count`, `indent` and `line_width`, and zero the other fields. */
typedef struct table {
    size_t column_count;
    const char *indent;
    size_t line_width; /* rows are truncated to this width; 0 for no limit */
    size_t widths[TABLE_MAX_COLUMN_COUNT];
    size_t next_column;
    char *cells; /* per cell: a color byte, the text and a NUL */
    size_t buffer_length;
} table;

/* Appends a cell. `text` must already be escaped. */
void table_add_cell(table *rows, text_color color, const char *text);

/* Appends a row of bold titles. */
void table_add_header(table *rows, const char *const *titles);

/* Prints the buffered rows and frees the buffer. */
void table_finish(table *rows);

#endif
