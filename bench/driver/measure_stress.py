"""Measures loads under which a client could lose locks, or cost could outgrow the work."""

import signal
import time
from contextlib import ExitStack

from . import workers
from .context import BenchmarkContext
from .model import BenchError, Case, Holders, Metric, ProcessTree, Stress, ValueReads, Waiters
from .process import ChildProcess
from .server_setup import EVICTION_POLICY
from .servers import HOST, run_redis_cli
from .throttle import start_throttle

WAIT_MS = 30_000  # of calls that are expected to succeed
# With few acquires in flight, each round trip waits behind the renewals of up to a million locks.
MAX_IN_FLIGHT = 20_000
EVICTION_SETTINGS = ("maxmemory", "4gb", "maxmemory-policy", EVICTION_POLICY)
READERS_KEY = "lock:stress0"
TREE_TIMEOUT_S = 10
# Each descendant prints a line, and blocks on the driver's pipe, so that none outlives the driver.
TREE_SCRIPT = """exec 3<&0
for _ in $(seq "$1"); do setsid sh -c 'echo; read -r _' <&3 & done
wait"""


def _send_job(
    context: BenchmarkContext, case: Case, cleanup: ExitStack, **job: object
) -> ChildProcess:
    worker = context.start_new_worker(case.peer, cleanup)
    workers.send_jobs([worker], [{"url": context.get_url(case), "name_prefix": "stress", **job}])
    return worker


def _run_job(worker: ChildProcess, seconds: float) -> dict[str, float]:
    workers.start_jobs([worker], seconds)
    return workers.await_reports([worker], seconds)[0]


def _measure_holders(
    context: BenchmarkContext, case: Case, workload: Holders, cleanup: ExitStack
) -> dict[Metric, float]:
    server = context.get_deployment(case).servers[0]
    if workload.evict:
        run_redis_cli(server.port, "CONFIG", "SET", *EVICTION_SETTINGS)
    url = context.get_url(case)
    worker = _send_job(
        context,
        case,
        cleanup,
        url=f"{url}{'&' if '?' in url else '?'}{workload.query}" if workload.query else url,
        mode="idle",
        concurrency=MAX_IN_FLIGHT,
        held_count=workload.held_count,
        shared=int(workload.shared),
        name_count=1 if workload.shared else workload.held_count,
    )
    if workload.restart:
        server.restart()
    if workload.evict and run_redis_cli(server.port, "UNLINK", READERS_KEY).strip() != "1":
        raise BenchError(f"the readers' record {READERS_KEY} does not exist")
    return {Metric.LOST: _run_job(worker, workload.seconds)["lost"]}


def _measure_waiters(
    context: BenchmarkContext, case: Case, workload: Waiters, cleanup: ExitStack
) -> dict[Metric, float]:
    server = context.get_deployment(case).servers[0].process
    worker = _send_job(
        context,
        case,
        cleanup,
        mode="waiters",
        waiter_count=workload.waiter_count,
        # Each reader has an entry in the server's queue; exclusive waiters of a client share one.
        shared=int(not workload.timeout_ms),
        wait_ms=workload.timeout_ms or WAIT_MS,
        expect_timeouts=int(workload.timeout_ms > 0),
    )
    processes = {Metric.CLIENT_US: worker, Metric.SERVER_US: server}
    initial_cpu_ns = {metric: process.get_cpu_ns() for metric, process in processes.items()}
    if workload.stall_ms:
        server.send_signal(signal.SIGSTOP)
    workers.start_jobs([worker], 0)
    if workload.stall_ms:
        time.sleep(workload.stall_ms / 1000)
        server.send_signal(signal.SIGCONT)
    failed_count = workers.await_reports([worker], 0)[0]["failed"]
    return {Metric.FAILED: failed_count} | {
        metric: (process.get_cpu_ns() - initial_cpu_ns[metric]) / 1000 / workload.waiter_count
        for metric, process in processes.items()
    }


def _measure_value_reads(
    context: BenchmarkContext, case: Case, workload: ValueReads, cleanup: ExitStack
) -> dict[Metric, float]:
    job = {
        "mode": "values",
        "concurrency": workload.concurrency,
        "first_slot": workload.held_count,  # The values' names follow those of the locks.
        "value_size": workload.value_size,
        "wait_ms": WAIT_MS,
    }
    _run_job(_send_job(context, case, cleanup, **job), 0)  # Stores the values, unthrottled.
    server_port = context.get_deployment(case).servers[0].port
    port = cleanup.enter_context(start_throttle(server_port, workload.bytes_per_second))
    url = context.add_query(case, f"redis://{HOST}:{port}")
    reader = _send_job(context, case, cleanup, **job, url=url, held_count=workload.held_count)
    report = _run_job(reader, workload.seconds)
    return {Metric.LOST: report["lost"], Metric.FAILED: report["failed"]}


def _measure_process_tree(
    context: BenchmarkContext, case: Case, workload: ProcessTree, cleanup: ExitStack
) -> dict[Metric, float]:
    command = context.programs.builds[case.peer.build].command
    script = ("sh", "-c", TREE_SCRIPT, "sh", str(workload.descendant_count))
    supervisor = ChildProcess([command, "--url", context.get_url(case), "run", "tree", *script])
    cleanup.callback(supervisor.stop)
    for _ in range(workload.descendant_count):
        supervisor.receive_line()
    started_ns = time.monotonic_ns()
    supervisor.send_signal(signal.SIGTERM)
    supervisor.wait_for_end_of_output(TREE_TIMEOUT_S)
    return {Metric.ELAPSED: (time.monotonic_ns() - started_ns) / 1e6}


def measure_case(context: BenchmarkContext, case: Case, workload: Stress) -> dict[Metric, float]:
    """Stops the case's server afterwards, so that its backlog cannot slow the next case."""
    deployment = context.get_deployment(case)
    with ExitStack() as cleanup:
        cleanup.callback(deployment.servers[0].stop)
        deployment.reset_statistics()
        match workload:
            case Holders():
                metrics = _measure_holders(context, case, workload, cleanup)
            case Waiters():
                metrics = _measure_waiters(context, case, workload, cleanup)
            case ValueReads():
                metrics = _measure_value_reads(context, case, workload, cleanup)
            case ProcessTree():
                metrics = _measure_process_tree(context, case, workload, cleanup)
        return metrics | {Metric.LONGEST_SCRIPT: deployment.get_longest_script_ms()}
