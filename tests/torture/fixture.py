"""Runs workers on one deployment and checks their histories."""

import math
import random
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import checker
from support.deployments import TOPOLOGIES
from support.processes import Process, Server, wait_until

WORKER_COUNT = 4
# Covers the restart delay, a killed holder's lease and a killed waiter's queue entry.
TIMEOUT_S = 40
LEASE_S = 10
DEFAULT_RESTART_WAIT_S = 10
LIST_KEYS_SCRIPT = """
    local keys, is_indexed = redis.call("KEYS", "*"), {}
    for _, key in ipairs(keys) do
        local is_index = key:find("}epoch:%d+$")
        for _, member in ipairs(is_index and redis.call("ZRANGE", key, 0, -1) or {}) do
            is_indexed[member:match("^[tw]%S+ (.*)$") or ""] = true
        end
    end
    local result = {}
    for _, key in ipairs(keys) do
        -- The holder index removes its ticket markers and watermarks during later acquires.
        result[#result + 1] = not is_indexed[key] and {key, redis.call("PTTL", key)} or nil
    end
    return result
"""


@dataclass(frozen=True)
class Settings:
    worker_directory: Path
    directory: Path
    duration_s: float
    rate: int
    seed: int
    query: str = ""
    restart_wait_s: float = DEFAULT_RESTART_WAIT_S
    # A topology's run ends after this many faults, or after duration_s.
    max_fault_count: float = math.inf

    def build_query(self) -> str:
        if "restart_wait=" in self.query:
            return self.query
        return "&".join(filter(None, [f"restart_wait={self.restart_wait_s}", self.query]))


@dataclass
class RunResult:
    hold_count: int = 0
    lost_count: int = 0
    write_count: int = 0
    rejected_write_count: int = 0
    usage: str = ""
    fault_counts: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


@dataclass
class Worker:
    process: Process
    history_path: Path
    uses_proxies: bool

    def __str__(self) -> str:
        return self.history_path.stem

    def read_history_header(self) -> checker.Header:
        with self.history_path.open("rb") as file:
            return checker.read_header(file)


class Fixture:
    """A deployment, its workers and a counter server. `cleanup` kills all their processes."""

    def __init__(
        self, topology: str, settings: Settings, cleanup: ExitStack, use_proxies: bool = True
    ) -> None:
        self.topology = topology
        self.settings = settings
        self.random = random.Random(f"{settings.seed} {topology}")
        self.result = RunResult()
        self.directory = settings.directory / topology
        self.directory.mkdir()
        self._cleanup = cleanup
        self._timeline = cleanup.enter_context((self.directory / "timeline").open("w", buffering=1))
        self._history_paths: list[Path] = []
        self._counter_server = Server(self.directory, cleanup)
        self.deployment = TOPOLOGIES[topology](self.directory, cleanup)
        self.workers = [self._start_worker(use_proxies and i % 2 == 0) for i in range(WORKER_COUNT)]

    def log_event(self, event: str) -> None:
        self._timeline.write(f"{time.clock_gettime(time.CLOCK_BOOTTIME):.6f} {event}\n")

    def start_server(self) -> Server:
        return Server(self.directory, self._cleanup)

    def _start_worker(self, uses_proxies: bool) -> Worker:
        history_path = self.directory / f"worker-{len(self._history_paths)}.history"
        history_path.touch()
        self._history_paths.append(history_path)
        command = [
            # Freed blocks in glibc's per-thread cache would count as allocated.
            *("env", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0"),
            self.settings.worker_directory / "torture_worker",
            history_path,
            self.deployment.build_url(self.settings.build_query()),
            f"redis://{self._counter_server.address}?restart_wait=0",
            self.settings.rate // WORKER_COUNT,
            self.random.getrandbits(31),
            *(self.deployment.list_client_ports() if uses_proxies else []),
        ]
        process = Process(command, history_path.with_suffix(".log"))
        self._cleanup.callback(process.kill)
        return Worker(process, history_path, uses_proxies)

    def _check_exit(self, worker: Worker, expected_status: int | None) -> None:
        status = worker.process.get_exit_status()
        if status != expected_status:
            description = "did not exit" if status is None else f"exited with status {status}"
            log_text = worker.history_path.with_suffix(".log").read_text(errors="replace")[:2000]
            self.result.violations.append(f"{worker} {description}: {log_text}")

    def restart_worker(self, worker: Worker) -> None:
        self._check_exit(worker, None)
        worker.process.kill()
        self.workers[self.workers.index(worker)] = self._start_worker(worker.uses_proxies)

    def wait_for_progress(self) -> None:
        """Records a violation unless every worker acquires a lock. No fault may be active."""
        initial_counts = [worker.read_history_header().entry_count for worker in self.workers]

        def list_stalled_workers() -> list[str]:
            pairs = zip(self.workers, initial_counts, strict=True)
            return [
                str(worker)
                for worker, count in pairs
                if worker.read_history_header().entry_count == count
            ]

        if not wait_until(lambda: not list_stalled_workers(), TIMEOUT_S):
            self.result.violations.append(
                f"no grant in {TIMEOUT_S} s without faults: {list_stalled_workers()}"
            )

    def list_keys(self) -> list[tuple[bytes, int]]:
        primaries = self.deployment.list_primaries()
        return [key for server in primaries for key in server.execute("EVAL", LIST_KEYS_SCRIPT, 0)]

    def _list_lock_keys(self) -> list[bytes]:
        return [key for key, ttl_ms in self.list_keys() if checker.is_lock_key(key, ttl_ms)]

    def _stop_workers(self) -> None:
        for worker in self.workers:
            worker.process.close_stdin()
        processes = [worker.process for worker in self.workers]
        wait_until(
            lambda: all(process.get_exit_status() is not None for process in processes), TIMEOUT_S
        )
        for worker in self.workers:
            self._check_exit(worker, 0)

    def finish(self) -> RunResult:
        result = self.result
        self.log_event("all faults cleared")
        self.wait_for_progress()
        self._stop_workers()
        if not wait_until(lambda: not self._list_lock_keys(), LEASE_S + 2):
            result.violations.append(f"leftover keys: {self._list_lock_keys()[:10]}")

        holds = [hold for path in self._history_paths for hold in checker.read_history(path)]
        names = self._counter_server.execute("KEYS", "[0-9]*")
        counters = {int(name): int(self._counter_server.execute("GET", name)) for name in names}
        result.violations += checker.find_violations(holds, counters)
        # A multi-lock is one hold, with an entry for each name.
        is_lost_by_grant = {(hold.worker, hold.requested_us): hold.lost for hold in holds}
        result.hold_count = len(is_lost_by_grant)
        result.lost_count = sum(is_lost_by_grant.values())
        result.write_count = sum(hold.written_value > 0 for hold in holds)
        result.rejected_write_count = sum(
            hold.written_value == checker.WRITE_REJECTED for hold in holds
        )
        return result
