"""Loads under which a client could lose locks, or a script could block the server."""

from dataclasses import replace

from ..model import (
    Baseline,
    Commands,
    Figure,
    Holders,
    LockLoop,
    Metric,
    ProcessTree,
    Row,
    ValueReads,
    Waiters,
)
from .common import (
    CPU_COSTS,
    limit_growth,
    make_row,
)

MAX_STRESS_GROWTH = 1.5  # of a cost per operation, from 1,000 to 100,000 holders or waiters
SHORT_SCRIPTS = Figure(Metric.LONGEST_SCRIPT, 10)
NO_LOSS = Figure(Metric.LOST, 0)
NO_FAILURE = Figure(Metric.FAILED, 0)
RENEWAL_SECONDS = 4  # includes one renewal of every lock
RESTART_SECONDS = 12  # exceeds the lease


def make_inspection_row(subcommand: str, arguments: str = "") -> Row:
    workload = Commands(
        (f"{{nxlock}} --url {{url}} {subcommand} {arguments}",),
        holder_count=100_000,
        min_output_lines=1,
    )
    return make_row(
        f"{subcommand}-holders",
        f"`nxlock {subcommand}`, 100,000 readers of one name",
        workload,
        SHORT_SCRIPTS,
        Figure(
            Metric.ELAPSED, None, Baseline("1,000 readers", replace(workload, holder_count=1000))
        ),
    )


STRESS = (
    make_row(
        "holders-script",
        "100,000 readers of one name acquire, renew and release",
        Holders(100_000, RENEWAL_SECONDS, shared=True),
        SHORT_SCRIPTS,
        NO_LOSS,
    ),
    make_row(
        "holders-evicted",
        "100,000 readers of one name, whose record is evicted",
        Holders(100_000, RENEWAL_SECONDS, shared=True, evict=True),
        SHORT_SCRIPTS,
        NO_LOSS,
    ),
    make_row(
        "holders-redisson",
        "100,000 readers of one name with `format=redisson`",
        Holders(100_000, RENEWAL_SECONDS, shared=True, query="format=redisson&prefix=lock:"),
        SHORT_SCRIPTS,
        NO_LOSS,
    ),
    make_row(
        "holders-cost",
        "1 reader, 100,000 shared locks held",
        LockLoop(name_count=1, shared=True, held_count=100_000),
        *limit_growth(
            MAX_STRESS_GROWTH,
            Baseline("1,000 readers", LockLoop(name_count=1, shared=True, held_count=1000)),
            *CPU_COSTS,
        ),
    ),
    make_row(
        "waiters",
        "100,000 readers queue on one name and are granted",
        Waiters(100_000),
        SHORT_SCRIPTS,
        NO_FAILURE,
        *limit_growth(MAX_STRESS_GROWTH, Baseline("1,000 waiters", Waiters(1000)), *CPU_COSTS),
    ),
    make_row(
        "stall",
        "2,000 readers queue during a 2.3 s server stall",
        Waiters(2000, stall_ms=2300),
        SHORT_SCRIPTS,
        NO_FAILURE,
        Figure(Metric.SERVER_US, None, Baseline("no stall", Waiters(2000))),
    ),
    make_row(
        "timeouts",
        "40,000 simultaneous timeouts in one client",
        Waiters(40_000, timeout_ms=1000),
        NO_FAILURE,
        *limit_growth(
            MAX_STRESS_GROWTH,
            Baseline("1,000 timeouts", Waiters(1000, timeout_ms=1000)),
            Metric.CLIENT_US,
        ),
    ),
    make_row(
        "values",
        "10 locks held during 32 concurrent reads of 1 MB at 100 Mbit/s",
        ValueReads(),
        NO_LOSS,
        NO_FAILURE,
    ),
    make_row(
        "values-burst",
        "10 locks held during 8 concurrent reads of 16 MB at 100 Mbit/s",
        ValueReads(concurrency=8, value_size=16_000_000),
        NO_LOSS,
        NO_FAILURE,
    ),
    make_inspection_row("list"),
    make_inspection_row("status", "{name}"),
    make_inspection_row("break", "{name}"),
    make_row(
        "restart-readers",
        "10,000 readers of one name through a restart",
        Holders(10_000, RESTART_SECONDS, shared=True, restart=True),
        NO_LOSS,
    ),
    make_row(
        "restart",
        "1,000,000 locks through a restart",
        Holders(1_000_000, RESTART_SECONDS, restart=True),
        NO_LOSS,
    ),
    make_row(
        "tree",
        "`nxlock run` terminates 1,000 descendants",
        ProcessTree(1000),
        Figure(Metric.ELAPSED),
    ),
)
