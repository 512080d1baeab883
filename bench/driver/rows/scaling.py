"""How costs grow with the number of clients, waiters and names."""

from dataclasses import replace

from ..model import (
    Baseline,
    Idle,
    LockLoop,
    Metric,
)
from ..peers import (
    NXLOCK_PER_THREAD,
)
from .common import (
    CPU_COSTS,
    MAX_GROWTH,
    UNCONTENDED,
    limit_growth,
    make_row,
)

# Each row is 10 times the size of its baseline, so a total cost may grow by 10 * MAX_GROWTH.
SCALING = (
    make_row(
        "scale-queue",
        "200 clients, one name",
        LockLoop(concurrency=200, name_count=1, hold_us=1),
        *limit_growth(
            MAX_GROWTH,
            Baseline("20 clients", LockLoop(concurrency=20, name_count=1, hold_us=1)),
            *CPU_COSTS,
        ),
        subject=NXLOCK_PER_THREAD,
    ),
    make_row(
        "scale-waiters",
        "10,000 waiters in one client",
        Idle(waiter_count=10_000),
        *limit_growth(MAX_GROWTH, Baseline("1,000 waiters", Idle(waiter_count=1000)), Metric.BYTES),
        *limit_growth(
            10 * MAX_GROWTH, Baseline("1,000 waiters", Idle(waiter_count=1000)), Metric.CLIENT_CPU
        ),
    ),
    make_row(
        "scale-names",
        "100,000 names held",
        Idle(held_count=100_000),
        *limit_growth(
            MAX_GROWTH,
            Baseline("10,000 names", Idle(held_count=10_000)),
            Metric.BYTES,
            Metric.SETUP_US,
        ),
        *limit_growth(
            10 * MAX_GROWTH, Baseline("10,000 names", Idle(held_count=10_000)), Metric.CLIENT_CPU
        ),
    ),
    make_row(
        "scale-length",
        "64 threads, names of 1,000 bytes",
        replace(UNCONTENDED, name_length=1000),
        *limit_growth(
            10 * MAX_GROWTH,
            Baseline("100 bytes", replace(UNCONTENDED, name_length=100)),
            *CPU_COSTS,
        ),
    ),
    make_row(
        "scale-length-held",
        "10,000 names of 1,000 bytes held",
        Idle(held_count=10_000, name_length=1000),
        *limit_growth(
            10 * MAX_GROWTH,
            Baseline("100 bytes", Idle(held_count=10_000, name_length=100)),
            Metric.BYTES,
        ),
    ),
)
