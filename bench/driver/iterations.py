"""Parses the workers' logs, checks mutual exclusion, and computes the metrics."""

import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise
from statistics import median
from typing import NamedTuple

from .model import BenchError, LockLoop, Metric
from .name_sequences import build_sequences

RECORD = struct.Struct("=5q")
NS_PER_MS = 1e6


class Iteration(NamedTuple):
    """One log record. If the acquire timed out, it did so at `acquired_ns`."""

    requested_ns: int
    acquired_ns: int
    released_ns: int  # 0 if the acquire timed out
    slot_index: int
    shared: int


def parse_log(log: bytes) -> list[Iteration]:
    return list(map(Iteration._make, RECORD.iter_unpack(log)))


def count_names(workload: LockLoop) -> int:
    slot_count = workload.process_count * workload.concurrency
    return workload.name_count or slot_count * workload.names_per_lock


def _group_holds_by_name(log: Sequence[Iteration], workload: LockLoop) -> Iterator[list[Iteration]]:
    """Yields each name's holds in grant order, or nothing if slots do not share names."""
    if not workload.name_count:
        return
    holds = defaultdict(list)
    is_fixed = workload.name_order == "fixed"
    sequences = [] if is_fixed else list(map(cycle, build_sequences(workload)))
    for iteration in sorted(log, key=lambda iteration: iteration.acquired_ns):
        if iteration.released_ns:
            first_index = (
                iteration.slot_index * workload.names_per_lock
                if is_fixed
                else next(sequences[iteration.slot_index])
            )
            for index in range(first_index, first_index + workload.names_per_lock):
                holds[index % workload.name_count].append(iteration)
    yield from holds.values()


def check_exclusion(log: Sequence[Iteration], workload: LockLoop) -> None:
    max_holders = (
        (workload.permits - workload.held_count) // workload.weight if workload.permits else 1
    )
    for holds in _group_holds_by_name(log, workload):
        active: list[Iteration] = []
        for hold in holds:
            active = [other for other in active if other.released_ns > hold.acquired_ns]
            active.append(hold)
            if len(active) > max_holders and not all(other.shared for other in active):
                raise BenchError(
                    f"OVERLAP: {len(active)} holders (at most {max_holders} allowed) "
                    f"after slot {hold.slot_index} acquired at {hold.acquired_ns} ns"
                )


def _list_handoff_times_ns(log: Sequence[Iteration], workload: LockLoop) -> list[int]:
    """Returns the time from each release to the next grant, if its recipient was waiting."""
    return [
        current.acquired_ns - previous.released_ns
        for holds in _group_holds_by_name(log, workload)
        for previous, current in pairwise(holds)
        if current.requested_ns < previous.released_ns <= current.acquired_ns
    ]


def compute_metrics(
    log: Sequence[Iteration], workload: LockLoop, window: range, rtt_ms: float | None
) -> dict[Metric, float]:
    """Counts every wait that overlaps `window`, truncated at the end of the window."""
    grants = [record for record in log if record.released_ns and record.acquired_ns in window]
    waits_ns = sorted(
        min(record.acquired_ns, window.stop) - record.requested_ns
        for record in log
        if record.acquired_ns >= window.start
    )
    if not grants:
        raise BenchError("no acquire succeeded in the measurement window")
    grant_counts = Counter(grant.slot_index // workload.concurrency for grant in grants)
    min_grant_count = min(grant_counts[process] for process in range(workload.process_count))
    metrics = {
        Metric.RATE: len(grants) / (len(window) / 1e9),
        Metric.WAIT_P50: median(waits_ns) / NS_PER_MS,
        Metric.WAIT_P99: waits_ns[math.ceil(0.99 * len(waits_ns)) - 1] / NS_PER_MS,
        Metric.WAIT_MAX: waits_ns[-1] / NS_PER_MS,
        Metric.SHARE: min_grant_count * workload.process_count / len(grants),
    }
    metrics[Metric.CALLS] = metrics[Metric.RATE]  # for workloads that hold no lock
    if rtt_ms:
        metrics[Metric.WAIT_RTTS] = metrics[Metric.WAIT_P50] / rtt_ms
        is_mutex = not (workload.shared or workload.permits) and workload.names_per_lock == 1
        if is_mutex and (handoffs_ns := _list_handoff_times_ns(log, workload)):
            metrics[Metric.HANDOFF_RTTS] = median(handoffs_ns) / NS_PER_MS / rtt_ms
    return metrics
