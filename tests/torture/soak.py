"""Soak test: runs the same workers throughout, and fails if their resource usage grows."""

import math
import os
import statistics
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import checker
import faults
from fixture import Fixture, RunResult, Settings

SAMPLE_COUNT = 120


class Usage(NamedTuple):
    """Summed over the workers, or over the primaries."""

    heap_kib: float
    resident_kib: float
    descriptor_count: float
    thread_count: float
    lock_key_count: float
    other_key_count: float


# A metric may grow by 10% plus this amount. other_key_count is only reported: those keys have a
# TTL, and a Cluster has some for each slot in use.
TOLERANCE = Usage(0, 0, 0, 0, lock_key_count=20, other_key_count=math.inf)


def _read_proc_status(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0])


def _measure_usage(fixture: Fixture) -> Usage:
    pids = [worker.process.pid for worker in fixture.workers]
    lock_key_flags = [checker.is_lock_key(*key) for key in fixture.list_keys()]
    return Usage(
        heap_kib=sum(worker.read_history_header().heap_bytes for worker in fixture.workers) // 1024,
        resident_kib=sum(_read_proc_status(pid, "RssAnon") for pid in pids),
        descriptor_count=sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
        thread_count=sum(_read_proc_status(pid, "Threads") for pid in pids),
        lock_key_count=lock_key_flags.count(True),
        other_key_count=lock_key_flags.count(False),
    )


def _compute_medians(samples: list[Usage]) -> Usage:
    return Usage(*map(statistics.median, zip(*samples, strict=True)))


def detect_growth(samples: list[Usage]) -> tuple[str, list[str]]:
    """Compares the second quarter of `samples` with the last; the first quarter is warm-up.

    Returns a summary, and a violation for each metric that grew.
    """
    quarter = len(samples) // 4
    early, late = (
        _compute_medians(samples[quarter : 2 * quarter]),
        _compute_medians(samples[-quarter:]),
    )
    summaries, violations = [], []
    for name, before, after, tolerance in zip(Usage._fields, early, late, TOLERANCE, strict=True):
        summaries.append(f"{name} {before:,.0f} to {after:,.0f}")
        if after > 1.1 * before + tolerance:
            violations.append(f"growth: {summaries[-1]}")
    return ", ".join(summaries), violations


def run_soak(topology: str, settings: Settings) -> RunResult:
    """Kills connections throughout the run, to detect leaks in reconnection."""
    with ExitStack() as cleanup:
        fixture = Fixture(topology, settings, cleanup, use_proxies=False)
        fixture.wait_for_progress()
        scheduler = faults.FaultScheduler(fixture)
        samples = []
        start = time.monotonic()
        for index in range(1, SAMPLE_COUNT + 1):
            scheduler.start_fault(faults.kill_connections)
            scheduler.run_until(start + settings.duration_s * index / SAMPLE_COUNT)
            samples.append(_measure_usage(fixture))
            fixture.log_event(str(samples[-1]))
        fixture.result.usage, violations = detect_growth(samples)
        fixture.result.violations += violations
        return fixture.finish()
