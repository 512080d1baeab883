"""Compares lock libraries: one client holds a lock, its server fails, and a second client acquires.

Uses the workers of the interop tests. The results of other libraries never fail the run.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from fixture import Settings
from interop.harness import PROGRAMS, Worker
from support.deployments import MASTER_NAME, TOPOLOGIES, Deployment, wait_for_setup
from support.processes import Server

TRIAL_COUNT = 3
PARALLEL_TRIAL_COUNT = 6
# Longer than a failover and nxlock's restart delay together, and shorter than Redisson's lease.
CONTEND_TIMEOUT_S = 25
REDISSON_WATCHDOG_MS = 30_000
# redsync does not renew. Its default of 8 s would expire within CONTEND_TIMEOUT_S.
REDSYNC_LEASE_MS = 60_000
OVERLAP = "two holders"

AcquireFunction = Callable[[], None]


class Client(NamedTuple):
    command: list[object]
    kind: str = "exclusive"
    lease_ms: int = 0
    reports_loss: bool = False


def make_nxlock_client(deployment: Deployment, _: str, settings: Settings) -> Client:
    command = [settings.worker_directory / "interop_worker", deployment.build_url(settings.query)]
    return Client(command, reports_loss=True)


def make_redisson_client(deployment: Deployment, topology: str, _: Settings) -> Client | None:
    if topology == "quorum":
        return None
    arguments = [deployment.url, topology, str(REDISSON_WATCHDOG_MS)]
    return Client(
        [*PROGRAMS.get_worker_command("java", single_process=False), *arguments], kind="rlock"
    )


def make_redsync_client(deployment: Deployment, _: str, __: Settings) -> Client:
    return Client([*PROGRAMS.get_worker_command("go"), deployment.url], lease_ms=REDSYNC_LEASE_MS)


def _restart_empty(*servers: Server) -> None:
    for server in servers:
        server.process.kill()
        (server.directory / "dump.rdb").unlink(missing_ok=True)
        server.start()


def restart_first_server(deployment: Deployment, acquire: AcquireFunction) -> None:
    acquire()
    _restart_empty(deployment.servers[0])


def restart_two_servers(deployment: Deployment, acquire: AcquireFunction) -> None:
    acquire()
    _restart_empty(*deployment.servers[:2])


def restart_with_aof(deployment: Deployment, acquire: AcquireFunction) -> None:
    (server,) = deployment.servers
    server.execute("CONFIG", "SET", "appendfsync", "always")
    server.execute("CONFIG", "SET", "appendonly", "yes")
    server.execute("CONFIG", "REWRITE")
    wait_for_setup(
        lambda: b"aof_rewrite_in_progress:0" in server.execute("INFO"), "the AOF rewrite"
    )
    restart_first_server(deployment, acquire)


def _acquire_and_replicate(deployment: Deployment, acquire: AcquireFunction) -> None:
    acquire()
    wait_for_setup(
        lambda: all(server.execute("KEYS", "*job") for server in deployment.servers), "replication"
    )


def kill_primary(deployment: Deployment, acquire: AcquireFunction) -> None:
    _acquire_and_replicate(deployment, acquire)
    deployment.servers[0].process.kill()


def force_failover(deployment: Deployment, acquire: AcquireFunction) -> None:
    _acquire_and_replicate(deployment, acquire)
    wait_for_setup(
        lambda: deployment.sentinels[0].execute("SENTINEL", "FAILOVER", MASTER_NAME), "a failover"
    )


def kill_unreplicated_primary(deployment: Deployment, acquire: AcquireFunction) -> None:
    """A wrong masterauth stops replication while clients can still reach the replicas."""
    primary, *replicas = deployment.servers
    for replica in replicas:
        replica.execute("CONFIG", "SET", "masterauth", "wrong")
    primary.execute("CLIENT", "KILL", "TYPE", "replica")
    acquire()
    primary.process.kill()
    for replica in replicas:
        replica.execute("CONFIG", "SET", "masterauth", "")


CLIENT_FACTORIES = {
    "nxlock": make_nxlock_client,
    "Redisson": make_redisson_client,
    "redsync": make_redsync_client,
}
FAULTS = {
    "One server restarts empty": ("single", restart_first_server),
    "One server restarts, with `appendfsync always`": ("single", restart_with_aof),
    "Sentinel: the primary dies after the lock was replicated": ("sentinel", kill_primary),
    "Sentinel: a forced failover after the lock was replicated": ("sentinel", force_failover),
    "Sentinel: the primary loses its replicas, grants, and dies": (
        "sentinel",
        kill_unreplicated_primary,
    ),
    "Sentinel: the primary restarts empty before a failover": ("sentinel", restart_first_server),
    "Quorum: one of three restarts empty": ("quorum", restart_first_server),
    "Quorum: two of three restart empty": ("quorum", restart_two_servers),
}


class NotGrantedError(Exception):
    """The first client was not granted the lock, which is safe."""


def _acquire_with_retry(worker: Worker, client: Client, name: str, timeout_s: float) -> bool:
    """Retries after an error, as an application would."""
    deadline = time.monotonic() + timeout_s
    while (remaining_s := deadline - time.monotonic()) > 0:
        worker.send_acquire(name, wait_ms=1 + int(1000 * remaining_s), lease_ms=client.lease_ms)
        if worker.read_status() == "ok":
            return True
        time.sleep(0.1)
    return False


def _start_worker(client: Client, cleanup: ExitStack) -> Worker:
    worker = Worker(client.command, client.kind)
    cleanup.callback(worker.stop)
    wait_for_setup(lambda: _acquire_with_retry(worker, client, "warm-up", 1), "a client")
    worker.release()
    return worker


def _run_trial(fault: str, name: str, settings: Settings) -> str:
    topology, inject_fault = FAULTS[fault]
    with ExitStack() as cleanup:
        deployment = TOPOLOGIES[topology](Path(tempfile.mkdtemp(dir=settings.directory)), cleanup)
        client = CLIENT_FACTORIES[name](deployment, topology, settings)
        if not client:
            return "not run"
        holder, contender = _start_worker(client, cleanup), _start_worker(client, cleanup)

        def acquire() -> None:
            if not _acquire_with_retry(holder, client, "job", 5):
                raise NotGrantedError

        try:
            inject_fault(deployment, acquire)
        except NotGrantedError:
            return "not granted"
        if not _acquire_with_retry(contender, client, "job", CONTEND_TIMEOUT_S):
            return (
                "kept" if holder.execute_command("release") == "ok" else "exclusive, release failed"
            )
        return (
            "loss reported first"
            if client.reports_loss and holder.execute_command("held") != "ok"
            else OVERLAP
        )


def _summarize_results(results: list[str]) -> str:
    counts = Counter(results)
    return (
        results[0]
        if len(counts) == 1
        else ", ".join(f"{text} ({count})" for text, count in counts.items())
    )


def run_comparison(settings: Settings, topologies: list[str]) -> bool:
    """Prints a table, and returns true if nxlock never had two concurrent holders."""
    for runtime in ("java", "go"):
        PROGRAMS.install(runtime)
    with ThreadPoolExecutor(PARALLEL_TRIAL_COUNT) as pool:
        trials = {
            fault: {
                name: [pool.submit(_run_trial, fault, name, settings) for _ in range(TRIAL_COUNT)]
                for name in CLIENT_FACTORIES
            }
            for fault, (topology, _) in FAULTS.items()
            if topology in topologies
        }
        print(f"| Fault | {' | '.join(CLIENT_FACTORIES)} |\n|---|{'---|' * len(CLIENT_FACTORIES)}")
        for fault, row in trials.items():
            cells = [
                _summarize_results([trial.result() for trial in cell]) for cell in row.values()
            ]
            print(f"| {fault} | {' | '.join(cells)} |", flush=True)
    return all(trial.result() != OVERLAP for row in trials.values() for trial in row["nxlock"])
