"""Measures clients that only hold or wait. No metric is a rate, so cases run concurrently."""

import time
from collections.abc import Mapping
from contextlib import ExitStack

from . import workers
from .context import BenchmarkContext
from .model import Case, Idle, Metric
from .process import ChildProcess

LAST_READING_FRACTION = 0.98  # of the duration, to exclude the final releases
HOLDER_LEASE_MS = 3_600_000


def start_idle_worker(
    context: BenchmarkContext, case: Case, workload: Idle, cleanup: ExitStack
) -> ChildProcess:
    """Returns a worker that holds its locks until its job ends or it is stopped."""
    worker = context.start_new_worker(case.peer, cleanup)
    job = {
        "mode": "idle",
        "url": context.get_url(case),
        "name_prefix": context.allocate_name_prefix(workload.name_length),
        "held_count": workload.held_count,
        "waiter_count": workload.waiter_count,
    }
    workers.send_jobs([worker], [job])
    return worker


def create_holders(
    context: BenchmarkContext, case: Case, holder_count: int, permits: int = 0
) -> str:
    """Gives one name `holder_count` readers or permits, once per case, and returns its prefix.

    Their client is killed and their leases outlast the run, so that no renewal is measured.
    """
    if case not in context.held_name_prefixes:
        name_prefix = context.allocate_name_prefix()
        job = {
            "mode": "idle",
            "url": context.get_url(case),
            "name_prefix": name_prefix,
            "name_count": 1,
            "held_count": holder_count,
            "shared": int(not permits),
            "permits": permits,
            "lease_ms": HOLDER_LEASE_MS,
        }
        with ExitStack() as cleanup:
            workers.send_jobs([context.start_new_worker(case.peer, cleanup)], [job])
        context.held_name_prefixes[case] = name_prefix
    return context.held_name_prefixes[case]


def measure_cases(
    context: BenchmarkContext, workloads: Mapping[Case, Idle]
) -> dict[Case, dict[Metric, float]]:
    seconds = context.settings.idle_seconds
    servers = {case: context.get_deployment(case) for case in workloads}
    with ExitStack() as cleanup:
        initial_bytes = {case: server.get_used_memory() for case, server in servers.items()}
        processes = [
            start_idle_worker(context, case, workload, cleanup)
            for case, workload in workloads.items()
        ]
        added_bytes = {
            case: server.get_used_memory() - initial_bytes[case] for case, server in servers.items()
        }
        initial_cpu_ns = {case: server.get_cpu_ns() for case, server in servers.items()}
        workers.start_jobs(processes, seconds)
        time.sleep(seconds * LAST_READING_FRACTION)
        server_cpu_ns = {
            case: server.get_cpu_ns() - initial_cpu_ns[case] for case, server in servers.items()
        }
        reports = workers.await_reports(processes, seconds)

    one_percent_ns = seconds * 1e7
    metrics = {}
    for (case, workload), report in zip(workloads.items(), reports, strict=True):
        metrics[case] = {
            Metric.LOST: report["lost"],
            Metric.CLIENT_CPU: report["cpu_ns"] / one_percent_ns,
            Metric.SERVER_CPU: server_cpu_ns[case] / LAST_READING_FRACTION / one_percent_ns,
        }
        if item_count := workload.held_count + workload.waiter_count:
            metrics[case] |= {
                Metric.BYTES: report["bytes"] / item_count,
                Metric.SERVER_BYTES: added_bytes[case] / item_count,
                Metric.SETUP_US: report["setup_ns"] / 1000 / item_count,
            }
    return metrics
