#include "simulation.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int MILLION = 1000000;
constexpr int MAX_DRIFT_PPM = 4900;

simulation_state simulation;

void simulation_init(uint64_t seed, bool is_tracing)
{
    simulation =
        (simulation_state){.random_state = seed * 0xd1342543de82ef95U, .is_tracing = is_tracing};
}

void simulation_destroy()
{
    nxl_timer_heap_free(&simulation.timers);
}

bool simulation_run_step(nxl_time limit)
{
    nxl_time next = nxl_timer_heap_get_next_deadline(&simulation.timers);
    if (next > limit || *simulation.failure)
        return false;
    simulation.now = nxl_max(simulation.now, next);
    return nxl_timer_heap_fire_next(&simulation.timers, simulation.now);
}

void simulation_run_until(nxl_time end)
{
    while (simulation_run_step(end))
        continue;
    simulation.now = end;
}

void simulation_fail(const char *format, ...)
{
    if (*simulation.failure)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(simulation.failure, sizeof simulation.failure, format, args);
    va_end(args);
    TRACE("FAILED", "%s", simulation.failure);
    simulation.is_tracing = false;
}

void simulation_trace(const char *source, const char *format, ...)
{
    printf("%10.3f ms  %-8s ", (double)simulation.now / NXL_MS, source);
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

/* Prints `text` with nonces and hashes truncated to four digits. Multi-line text (a script or INFO
 * output) is replaced by a placeholder. */
static void print_abbreviated_string(FILE *out, const char *text, size_t length)
{
    if (memchr(text, '\n', length)) {
        fputs("<text>", out);
        return;
    }
    for (size_t i = 0; i < length; i++) {
        size_t hex = strspn(text + i, "0123456789abcdef");
        if (hex >= 32) {
            fprintf(out, "%.4s", text + i);
            i += hex - 1;
        } else if (text[i]) {
            fputc(text[i], out);
        }
    }
}

static const char *print_resp_value(FILE *out, const char *cursor, const char *end)
{
    const char *body = memchr(cursor, '\n', (size_t)(end - cursor));
    if (!body++)
        return end;
    long number = strtol(cursor + 1, nullptr, 10);
    if (*cursor == '*') {
        fputc('[', out);
        for (long i = 0; i < number; i++) {
            fputs(i ? " " : "", out);
            body = print_resp_value(out, body, end);
        }
        fputc(']', out);
    } else if (*cursor != '$') {
        print_abbreviated_string(out, cursor + (*cursor != '-'),
                                 (size_t)(body - cursor) - 2 - (*cursor != '-'));
    } else if (number < 0) {
        fputs("nil", out);
    } else {
        print_abbreviated_string(out, body, (size_t)number);
        body += number + 2;
    }
    return body;
}

const char *format_resp(const char *bytes, size_t length)
{
    static char line[4096];
    *line = '\0';
    FILE *out = fmemopen(line, sizeof line - 1, "w");
    for (const char *cursor = bytes; out && cursor < bytes + length;) {
        fputs(cursor > bytes ? "; " : "", out);
        cursor = print_resp_value(out, cursor, bytes + length);
    }
    if (out)
        fclose(out);
    return line;
}

void *allocate_zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

void sim_timer_init(nxl_timer *timer, void (*fire)(nxl_timer *timer))
{
    if (!nxl_timer_init(&simulation.timers, timer, fire))
        abort();
}

void sim_timer_set(nxl_timer *timer, nxl_time deadline)
{
    nxl_timer_set(&simulation.timers, timer, deadline);
}

void sim_timer_destroy(nxl_timer *timer)
{
    nxl_timer_destroy(&simulation.timers, timer);
}

/* SplitMix64. */
static uint64_t generate_random_bits()
{
    uint64_t bits = simulation.random_state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

size_t random_below(size_t count)
{
    return count ? generate_random_bits() % count : 0;
}

int64_t random_between(int64_t min, int64_t max)
{
    return min + (int64_t)random_below((size_t)(max - min + 1));
}

bool random_one_in(size_t count)
{
    return random_below(count) == 0;
}

bool random_fill(void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i += sizeof(uint64_t)) {
        uint64_t bits = generate_random_bits();
        memcpy((char *)bytes + i, &bits, length - i < sizeof bits ? length - i : sizeof bits);
    }
    return true;
}

nxl_time random_log_uniform(nxl_time min, nxl_time max)
{
    size_t doublings = 1;
    while (min << doublings < max)
        doublings++;
    min <<= (int)random_below(doublings);
    return random_between(min, nxl_max(min, nxl_min(2 * min, max)));
}

sim_clock clock_create_random(nxl_time offset)
{
    int64_t drift_ppm = random_between(-MAX_DRIFT_PPM, MAX_DRIFT_PPM);
    if (random_one_in(2))
        drift_ppm = drift_ppm < 0 ? -MAX_DRIFT_PPM : MAX_DRIFT_PPM;
    return (sim_clock){offset, drift_ppm};
}

nxl_time clock_read(const sim_clock *clock)
{
    return clock->offset + simulation.now * (MILLION + clock->drift_ppm) / MILLION;
}

nxl_time clock_to_true_time(const sim_clock *clock, nxl_time reading)
{
    int64_t rate = MILLION + clock->drift_ppm;
    if (reading - clock->offset > NXL_NEVER / MILLION / 2)
        return NXL_NEVER;
    return (nxl_max(reading - clock->offset, 0) * MILLION + rate - 1) / rate;
}
