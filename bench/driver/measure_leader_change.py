"""Measures the time from a leader's release until every observer knows the next leader."""

from . import workers
from .context import BenchmarkContext
from .model import Case, LeaderChange, Metric

RAMP_UP_S = 0.5
SUCCESSOR_HOLD_US = 2_000_000  # an observer that takes longer fails the measurement


def measure_case(
    context: BenchmarkContext, case: Case, workload: LeaderChange
) -> dict[Metric, float]:
    common = {"url": context.get_url(case), "name_prefix": context.allocate_name_prefix()}
    leader_job = {**common, "mode": "leader", "hold_us": SUCCESSOR_HOLD_US}
    observer_job = {
        **common,
        "mode": "observers",
        "lock": case.peer.lock,
        "concurrency": workload.concurrency,
    }
    with context.pool.borrow_workers(case.peer, 1 + workload.process_count) as processes:
        workers.send_jobs(processes, [leader_job, *[observer_job] * workload.process_count])
        workers.start_jobs(processes, RAMP_UP_S)
        leader, *observers = workers.await_reports(processes, RAMP_UP_S)
    notified_ns = max(report["notified_ns"] for report in observers)
    return {Metric.NOTIFICATION_LAG: (notified_ns - leader["released_ns"]) / 1e6}
