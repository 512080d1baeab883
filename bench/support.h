/* Clock, allocation and parsing helpers for the benchmark's C programs. All exit on failure. */
#ifndef BENCH_SUPPORT_H
#define BENCH_SUPPORT_H

#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

constexpr int NS_PER_US = 1000;
constexpr int NS_PER_MS = 1000000;
constexpr int NS_PER_S = 1000000000;

static inline int64_t read_clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline int64_t get_time_ns()
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

/* A negative `ns` is clamped to zero. */
static inline struct timespec make_timespec(int64_t ns)
{
    return ns > 0 ? (struct timespec){ns / NS_PER_S, ns % NS_PER_S} : (struct timespec){};
}

static inline void sleep_ns(int64_t ns)
{
    struct timespec time = make_timespec(ns);
    nanosleep(&time, nullptr);
}

/* Returns zeroed memory, even if `count` is 0. */
[[nodiscard]] static inline void *allocate_or_exit(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        err(1, "calloc");
    return memory;
}

static inline int64_t parse_number(const char *text)
{
    char *end = nullptr;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end || number < 0)
        errx(2, "'%s' is not a non-negative integer", text);
    return number;
}

#endif
