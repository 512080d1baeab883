#include "util/log.h"

#include "util/list.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

constexpr size_t MAX_LINE_COUNT = 256;
constexpr size_t MAX_LINE_SIZE = 800;

void nxl_log(nxl_log_queue *queue, nxl_log_level level, const char *format, ...)
{
    if (!queue->is_enabled || queue->line_count >= MAX_LINE_COUNT)
        return;
    nxl_log_line *line = malloc(sizeof *line + MAX_LINE_SIZE);
    if (!line)
        return;
    line->level = level;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line->text, MAX_LINE_SIZE, format, arguments);
    va_end(arguments);
    DL_APPEND(queue->lines, line);
    queue->line_count++;
}

nxl_log_line *nxl_log_pop(nxl_log_queue *queue)
{
    nxl_log_line *line = queue->lines;
    if (line) {
        DL_DELETE(queue->lines, line);
        queue->line_count--;
    }
    return line;
}
