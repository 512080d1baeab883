"""Measures contenders that acquire and release in a loop."""

import time
from dataclasses import replace
from pathlib import Path

from . import iterations, name_sequences, workers
from .context import BenchmarkContext
from .measure_idle import create_holders
from .model import Case, LockLoop, Metric
from .peers import PING

RAMP_UP_S = 0.1
WARMUP_STEP_S = 1.0
MAX_JIT_PERCENT = 20
MAX_RETRIES = 2
PING_SECONDS = 0.2


def _build_jobs(
    context: BenchmarkContext, case: Case, workload: LockLoop
) -> list[dict[str, object]]:
    name_count = iterations.count_names(workload)
    name_prefix = (
        create_holders(context, case, workload.held_count, workload.permits)
        if workload.held_count
        else context.allocate_name_prefix(workload.name_length)
    )
    common = {
        "lock": case.peer.lock,
        "url": context.get_url(case),
        "cluster": int(workload.topology == "cluster"),
        "poll_ms": case.peer.poll_ms,
        "mode": workload.mode,
        "concurrency": workload.concurrency,
        "name_prefix": name_prefix,
        "name_count": name_count,
        "name_stride": 0 if workload.name_count or workload.reuse_names else name_count,
        "name_sequence_prefix": (
            ""
            if workload.name_order == "fixed"
            else name_sequences.write_sequences(workload, context.temp_directory)
        ),
        "names_per_lock": workload.names_per_lock,
        "shared": int(workload.shared),
        "write_every": workload.write_every,
        "permits": workload.permits,
        "weight": workload.weight,
        "hold_us": workload.hold_us,
        "think_us": workload.think_us,
    }
    return [
        {
            **common,
            "first_slot": process * workload.concurrency,
            "log_path": _get_log_path(context, process),
        }
        for process in range(workload.process_count)
    ]


def _get_log_path(context: BenchmarkContext, process: int) -> Path:
    return context.temp_directory / f"iterations-{process}"


def _get_jit_percent(reports: list[dict[str, float]], seconds: float) -> float:
    return sum(report.get("jit_ms", 0) for report in reports) / seconds / 10


def warm_up_case(context: BenchmarkContext, case: Case, workload: LockLoop) -> None:
    """Runs the workload without delays until JIT compilation subsides or warm-up times out."""
    if case.peer.runtime not in ("java", "node"):
        return
    # Several threads also warm the waiting code of a JVM. In Node.js they would enable pipelining.
    concurrency = (
        max(workload.concurrency, 4) if case.peer.runtime == "java" else workload.concurrency
    )
    warmup_workload = replace(
        workload, hold_us=min(workload.hold_us, 1), think_us=0, concurrency=concurrency
    )
    case = Case(replace(case.peer, label="", poll_ms=1), warmup_workload, "loopback")
    if case in context.pool.warmed_cases:
        return
    deadline = time.monotonic() + context.settings.warmup_seconds
    with context.pool.borrow_workers(case.peer, warmup_workload.process_count) as processes:
        while time.monotonic() < deadline:
            # A separate name prefix per process, so that processes do not block each other.
            jobs = [
                {**job, "name_prefix": context.allocate_name_prefix()}
                for job in _build_jobs(context, case, warmup_workload)
            ]
            workers.send_jobs(processes, jobs)
            workers.start_jobs(processes, WARMUP_STEP_S)
            reports = workers.await_reports(processes, WARMUP_STEP_S)
            if all(
                _get_jit_percent([report], WARMUP_STEP_S) < MAX_JIT_PERCENT for report in reports
            ):
                break
    context.pool.warmed_cases.add(case)


def _take_sample(
    context: BenchmarkContext, case: Case, workload: LockLoop, seconds: float, rtt_ms: float | None
) -> dict[Metric, float]:
    deployment = context.get_deployment(case)
    duration_s = RAMP_UP_S + seconds
    with context.pool.borrow_workers(case.peer, workload.process_count) as processes:
        workers.send_jobs(processes, _build_jobs(context, case, workload))
        deadline_ns = workers.start_jobs(processes, duration_s)
        window = range(deadline_ns - round(seconds * 1e9), deadline_ns)

        def read_counters_at(time_ns: int) -> dict[Metric, float]:
            time.sleep(max(0, time_ns - time.monotonic_ns()) / 1e9)
            counters = {
                Metric.CLIENT_US: sum(worker.get_cpu_ns() for worker in processes) / 1000,
                Metric.SERVER_US: deployment.get_cpu_ns() / 1000,
            }
            if case.network == "rtt1ms" and not case.peer.topology:
                counters[Metric.REQUESTS] = deployment.get_proxy_request_count()
            return counters

        # The second reading is 5% early, to exclude the workers' shutdown.
        before, before_ns = read_counters_at(window.start), time.monotonic_ns()
        after, after_ns = read_counters_at(window.stop - len(window) // 20), time.monotonic_ns()
        reports = workers.await_reports(processes, duration_s)

    log = iterations.parse_log(
        b"".join(_get_log_path(context, process).read_bytes() for process in range(len(processes)))
    )
    iterations.check_exclusion(log, workload)
    metrics = iterations.compute_metrics(log, workload, window, rtt_ms)
    grant_times = (iteration.acquired_ns for iteration in log if iteration.released_ns)
    if acquisition_count := sum(before_ns <= time_ns < after_ns for time_ns in grant_times):
        metrics |= {
            metric: (after[metric] - before[metric]) / acquisition_count for metric in before
        }
    if case.peer.runtime == "java":
        metrics[Metric.JIT] = _get_jit_percent(reports, duration_s)
    return metrics


def measure_proxy_rtt_ms(context: BenchmarkContext) -> float:
    """Returns the median latency of a PING through the delay proxy."""
    workload = LockLoop()
    sample = _take_sample(context, Case(PING, workload, "rtt1ms"), workload, PING_SECONDS, None)
    return sample[Metric.WAIT_P50]


def measure_case(
    context: BenchmarkContext, case: Case, workload: LockLoop, proxy_rtt_ms: float
) -> dict[Metric, float]:
    """Retries while JIT time exceeds MAX_JIT_PERCENT, and returns the sample with the least."""
    warm_up_case(context, case, workload)
    rtt_ms = proxy_rtt_ms if case.network == "rtt1ms" else None
    seconds = context.settings.seconds * workload.duration_factor
    samples = []
    for _ in range(1 + MAX_RETRIES):
        samples.append(_take_sample(context, case, workload, seconds, rtt_ms))
        if samples[-1].get(Metric.JIT, 0) < MAX_JIT_PERCENT:
            break
    return min(samples, key=lambda sample: sample.get(Metric.JIT, 0))
