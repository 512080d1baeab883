"""Shared locks, semaphores and multi-locks."""

from dataclasses import replace

from ..model import (
    Baseline,
    Figure,
    LockLoop,
    Metric,
)
from ..peers import (
    REDIS_SEMAPHORE,
    REDISSON,
    REDISSON_GROUP,
    with_1ms_polling,
)
from .common import (
    CPU_COSTS,
    MAX_GROWTH,
    QUEUE,
    UNCONTENDED,
    compare_p99_wait,
    compare_rate,
    limit_growth,
    make_row,
    show_rate_limit,
)

SHARED_AND_MULTI = (
    make_row(
        "shared",
        "64 readers, one name",
        replace(UNCONTENDED, name_count=1, shared=True),
        compare_rate(2, REDISSON),
        Figure(Metric.SERVER_US),
    ),
    make_row(
        "shared-queue",
        "8 processes, readers with 25% writes",
        replace(QUEUE, shared=True, write_every=4),
        compare_p99_wait(REDISSON),
    ),
    make_row(
        "shared-flat",
        "1 reader, 1,000 shared locks held",
        LockLoop(name_count=1, shared=True, held_count=1000),
        *limit_growth(
            MAX_GROWTH,
            Baseline("10 readers", LockLoop(name_count=1, shared=True, held_count=10)),
            *CPU_COSTS,
        ),
    ),
    make_row(
        "permits",
        "64 threads, 64 permits",
        replace(UNCONTENDED, name_count=1, permits=64),
        Figure(Metric.RATE, 2, (REDISSON, REDIS_SEMAPHORE)),
        show_rate_limit(UNCONTENDED, REDISSON, REDIS_SEMAPHORE),
        Figure(Metric.SERVER_US),
    ),
    make_row(
        "permits-weighted",
        "64 threads, 4 of 256 permits each",
        replace(UNCONTENDED, name_count=1, permits=256, weight=4),
        Figure(Metric.RATE, 2, (REDISSON,)),
        Figure(Metric.SERVER_US),
    ),
    make_row(
        "permits-queue",
        "8 processes, 2 permits",
        replace(QUEUE, permits=2),
        compare_p99_wait(REDISSON, REDIS_SEMAPHORE, with_1ms_polling(REDIS_SEMAPHORE)),
    ),
    make_row(
        "permits-flat",
        "1 thread, 1,000 permits held",
        LockLoop(name_count=1, permits=1001, held_count=1000),
        *limit_growth(
            MAX_GROWTH,
            Baseline("10 permits", LockLoop(name_count=1, permits=11, held_count=10)),
            *CPU_COSTS,
        ),
    ),
    make_row(
        "multi",
        "64 threads, 3 distinct names per lock",
        replace(UNCONTENDED, names_per_lock=3),
        compare_rate(2, REDISSON, REDISSON_GROUP),
        Figure(Metric.SERVER_US),
    ),
    make_row(
        "multi-queue",
        "8 processes, 3 of 8 names per lock",
        replace(QUEUE, name_count=8, names_per_lock=3),
        compare_rate(1, REDISSON, REDISSON_GROUP),
        compare_p99_wait(REDISSON, REDISSON_GROUP),
    ),
)
