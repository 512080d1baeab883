"""The workloads and figure builders that several groups of rows share."""

from dataclasses import replace

from ..model import (
    NETWORKS,
    Baseline,
    Commands,
    Figure,
    LockLoop,
    Metric,
    Network,
    Peer,
    Row,
    Workload,
)
from ..peers import (
    NXLOCK,
)

DELAYED: tuple[Network, ...] = ("rtt1ms",)
MAX_GROWTH = 1.25  # the largest ratio at which a cost per operation counts as constant
MAX_RATE_AT_1MS = 500  # of one contender: an acquire and a release are two round trips

SINGLE_THREAD = LockLoop()
UNCONTENDED = LockLoop(concurrency=64)
IN_FLIGHT = LockLoop(concurrency=256, mode="async")
LOOKUPS = replace(UNCONTENDED, reuse_names=True)
# Twice as long as the others, since a p99 needs a few hundred waits.
QUEUE = LockLoop(process_count=8, name_count=1, hold_us=1000, think_us=1000, duration_factor=2)
# The microsecond of work makes overlapping holders detectable.
CONTENDED = LockLoop(concurrency=32, name_count=1, hold_us=1)

LISTING = Commands(
    ("{nxlock} --url {url} list",),
    held_count=100_000,
    other_key_count=1_000_000,
    min_output_lines=100_000,
)


def make_row(
    key: str, title: str, workload: Workload, *figures: Figure, subject: Peer = NXLOCK
) -> Row:
    return Row(key, title, subject, workload, figures)


def compare_rate(min_ratio: float | None, *peers: Peer) -> Figure:
    return Figure(Metric.RATE, min_ratio, peers, NETWORKS)


def show_rate_limit(workload: LockLoop, *peers: Peer, min_ratio: float | None = None) -> Figure:
    """The throughput at 1 ms RTT, which the round trips bound."""
    limit = workload.concurrency * MAX_RATE_AT_1MS
    return Figure(Metric.RATE, min_ratio, peers, DELAYED, physical_limit=limit)


def compare_p99_wait(*peers: Peer) -> Figure:
    return Figure(Metric.WAIT_P99, 1 / 2, peers, NETWORKS)


def limit_growth(max_ratio: float, baseline: Baseline, *metrics: Metric) -> list[Figure]:
    return [Figure(metric, max_ratio, baseline) for metric in metrics]


CPU_COSTS = (Metric.CLIENT_US, Metric.SERVER_US)
