"""Measures simultaneous reads of one missing cache entry by many threads."""

from . import workers
from .context import BenchmarkContext
from .model import Case, Metric, Refill

RAMP_UP_S = 0.1
# Threads sleep this long after the read, so that their exit does not delay the other readers.
LINGER_US = 100_000


def measure_case(context: BenchmarkContext, case: Case, workload: Refill) -> dict[Metric, float]:
    job = {
        "mode": "refill",
        "url": context.get_url(case),
        "name_prefix": context.allocate_name_prefix(),
        "concurrency": workload.concurrency,
        "hold_us": workload.load_us,
        "think_us": LINGER_US,
    }
    with context.pool.borrow_workers(case.peer, workload.process_count) as processes:
        workers.send_jobs(processes, [job] * workload.process_count)
        workers.start_jobs(processes, RAMP_UP_S)
        reports = workers.await_reports(processes, RAMP_UP_S)
    return {
        Metric.LOADS: sum(report["load_count"] for report in reports),
        Metric.LAG: max(report["lag_ns"] for report in reports) / 1e6,
    }
