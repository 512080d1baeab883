"""The state that all measurements of one run share: servers, workers and settings."""

import itertools
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from . import workers
from .install import Programs
from .model import Case, Commands, LeaderChange, LockLoop, Peer, Refill, Topology
from .peers import NXLOCK
from .process import ChildProcess
from .server_setup import ServerSetup
from .servers import Deployment, Launcher

INDEX_DIGITS = 5
INITIAL_LOCK_COUNT = 64  # enough to reach every node of a Cluster


@dataclass(frozen=True)
class Settings:
    seconds: float
    idle_seconds: float
    warmup_seconds: float
    query: str
    server: ServerSetup


def _get_deployment_key(case: Case) -> tuple[Topology, object]:
    """Cases with equal keys share a deployment. A workload that keeps many locks gets its own."""
    workload = case.workload
    own_key = (workload, case.peer.build)
    if isinstance(workload, LockLoop):
        return case.peer.topology or workload.topology, own_key if workload.held_count else None
    if isinstance(workload, Refill | LeaderChange):
        return "single", None
    if isinstance(workload, Commands):
        return workload.topology, own_key if workload.held_count or workload.holder_count else None
    return "single", own_key


class BenchmarkContext:
    """Closing `cleanup` stops every process that the context started."""

    def __init__(self, programs: Programs, settings: Settings, cleanup: ExitStack) -> None:
        self.programs = programs
        self.settings = settings
        self.temp_directory = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nxlock-"))
        )
        self.pool = workers.WorkerPool(programs)
        self._launcher = Launcher(programs, self.temp_directory, cleanup, settings.server)
        self._deployments: dict[tuple[Topology, object], Deployment] = {}
        self.held_name_prefixes: dict[Case, str] = {}
        self._name_counter = itertools.count()
        cleanup.callback(self.pool.stop_all)

    def prepare_cases(self, cases: Sequence[Case]) -> None:
        """Starts nxlock's servers, and waits for all their restart delays concurrently."""
        print("Starting the servers", file=sys.stderr)
        urls = dict.fromkeys(
            self.get_url(replace(case, network="loopback"))
            for case in cases
            if case.peer.lock.startswith(NXLOCK.lock)
        )
        with ExitStack() as cleanup:
            processes = [self.start_new_worker(NXLOCK, cleanup) for _ in urls]
            job = {"mode": "idle", "held_count": INITIAL_LOCK_COUNT}
            workers.send_jobs(processes, [{**job, "url": url} for url in urls])
            workers.start_jobs(processes, 0)
            workers.await_reports(processes, 0)

    def get_deployment(self, case: Case) -> Deployment:
        key = _get_deployment_key(case)
        if key not in self._deployments:
            self._deployments[key] = self._launcher.start_deployment(key[0])
        return self._deployments[key]

    def get_url(self, case: Case) -> str:
        return self.add_query(case, self.get_deployment(case).urls[case.network])

    def add_query(self, case: Case, url: str) -> str:
        if self.settings.query and case.peer.lock.startswith(NXLOCK.lock):
            return f"{url}{'&' if '?' in url else '?'}{self.settings.query}"
        return url

    def allocate_name_prefix(self, name_length: int = 0) -> str:
        """Returns a lock name prefix that no earlier measurement has used."""
        return f"bench{next(self._name_counter)}-".ljust(name_length - INDEX_DIGITS, "x")

    def start_new_worker(self, peer: Peer, cleanup: ExitStack) -> ChildProcess:
        """Starts a C worker outside the pool, so that its heap is unused."""
        worker = ChildProcess(self.programs.get_worker_command("c", build=peer.build))
        cleanup.callback(worker.stop)
        return worker
