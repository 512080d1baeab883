"""Test fixtures: servers, and worker processes that each wrap one client, nxlock's or a peer's.

A worker takes a URL as its argument and reads commands from stdin. It replies to each with one
line that starts with a status: ok, busy, lost or the name of an error.

    acquire KIND NAME WAIT_MS LEASE_MS    LEASE_MS 0 is the client's default: no expiry, or renewal
    release                               releases the most recent hold

The nxlock worker also accepts "held" and "downgrade", and appends the fence to "ok".
"""

import os
import tempfile
import threading
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from driver.install import Programs
from driver.process import ChildProcess
from driver.servers import Launcher, run_redis_cli

BUILD = Path(os.environ["NXL_BUILD_DIR"])
PROGRAMS = Programs(BUILD, Path(__file__).parent / "workers", "interop")

# The lease is much longer than the timeout, so that no test can pass because a lease expired.
TEST_TIMEOUT_MS = 30_000
LONG_LEASE_MS = 600_000
READER_KINDS = ("shared", "read")


def wait_until(condition):
    deadline = time.monotonic() + TEST_TIMEOUT_MS / 1000
    while not condition():
        assert time.monotonic() < deadline, f"condition still false after {TEST_TIMEOUT_MS} ms"
        time.sleep(0.01)


class Worker(ChildProcess):
    def __init__(self, command, kind):
        super().__init__(command)
        self.kind = kind
        self.detail = ""

    def read_status(self):
        status, _, self.detail = self.receive_line(2 * TEST_TIMEOUT_MS / 1000).partition(" ")
        return status

    def execute_command(self, line):
        self.send_line(line)
        return self.read_status()

    def expect_status(self, expected="ok"):
        actual = self.read_status()
        assert actual == expected, f"{self.kind}: expected {expected}, got {actual} {self.detail}"

    def send_acquire(self, name, kind=None, wait_ms=TEST_TIMEOUT_MS, lease_ms=LONG_LEASE_MS):
        self.send_line(f"acquire {kind or self.kind} {name} {wait_ms} {lease_ms}")

    def acquire(self, name, kind=None, **durations):
        self.send_acquire(name, kind, **durations)
        self.expect_status()

    def expect_busy(self, name, kind=None, wait_ms=0):
        self.send_acquire(name, kind, wait_ms)
        self.expect_status("busy")

    def release(self):
        self.send_line("release")
        self.expect_status()


class Fixture:
    """A deployment and its workers. `close` stops them."""

    def __init__(self, topology):
        self._cleanup = ExitStack()
        self.close = self._cleanup.close
        temp_directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        try:
            deployment = Launcher(PROGRAMS, temp_directory, self._cleanup).start_deployment(
                topology
            )
        except BaseException:
            self.close()
            raise
        self.url = deployment.urls["loopback"]
        self.ports = [server.port for server in deployment.servers]

    def get_nxlock_url(self, query):
        return f"{self.url}?restart_wait=0&timeout=30s&{query}"

    def _start_worker(self, command, kind):
        worker = Worker(command, kind)
        self._cleanup.callback(worker.stop)
        return worker

    def start_nxlock(self, query, kind="exclusive"):
        return self._start_worker(
            [BUILD / "tests/interop/interop_worker", self.get_nxlock_url(query)], kind
        )

    def start_peer(self, runtime, kind, *arguments):
        PROGRAMS.install(runtime)
        return self._start_worker(
            [*PROGRAMS.get_worker_command(runtime, single_process=False), self.url, *arguments],
            kind,
        )

    def run_on_each_server(self, *command):
        return [run_redis_cli(port, *command).strip() for port in self.ports]

    def list_keys(self):
        """Lists all keys but the fence counters. Auxiliary keys contain NUL, hence --no-raw."""
        listing = "\n".join(self.run_on_each_server("--no-raw", "KEYS", "*")).splitlines()
        return [key for key in listing if not key.endswith(('}fence"', "(empty array)"))]

    def has_nxlock_waiter(self):
        return any("}queue:" in key for key in self.list_keys())


class InteropTestCase(unittest.TestCase):
    """Each test has its own fixture, so that a failure cannot affect other tests."""

    topology = "single"

    def setUp(self):
        self.fixture = Fixture(self.topology)
        self.addCleanup(self.fixture.close)

    def assert_no_keys_remain(self):
        wait_until(lambda: not self.fixture.list_keys())


class ContentionWorkload:
    """Workers acquire one name repeatedly, while mutual exclusion and fence order are checked."""

    HOLD_S = 0.01

    def __init__(self, name):
        self._name = name
        self._mutex = threading.Lock()
        self._stop_event = threading.Event()
        self._holders = []
        self._last_side = None
        self._last_fence = 0
        self.hold_counts = Counter()
        self.alternation_counts = Counter()

    def run_workers(self, nxlock, peers, min_alternations=4):
        """Runs until every worker has held the lock and it has passed to a peer often enough."""
        contenders = [(worker, "nxlock") for worker in nxlock] + [
            (worker, "peer") for worker in peers
        ]
        with ThreadPoolExecutor(len(contenders)) as pool:
            futures = [pool.submit(self._run_contender, *contender) for contender in contenders]
            try:
                wait_until(
                    lambda: (
                        any(future.done() for future in futures)
                        or (
                            self.alternation_counts["peer"] >= min_alternations
                            and len(self.hold_counts) == len(contenders)
                        )
                    )
                )
            finally:
                self._stop_event.set()
                for future in futures:
                    future.result()

    def _run_contender(self, worker, side):
        worker.send_acquire(self._name)
        while True:
            worker.expect_status()
            self._record_grant(worker, side)
            time.sleep(self.HOLD_S)
            with self._mutex:
                self._holders.remove(worker)
            if self._stop_event.is_set():
                return worker.release()
            # Pipelined, so that the worker acquires again as fast as a tight loop would.
            worker.send_line("release")
            worker.send_acquire(self._name)
            worker.expect_status()

    def _record_grant(self, worker, side):
        with self._mutex:
            self._holders.append(worker)
            kinds = [holder.kind for holder in self._holders]
            assert len(kinds) == 1 or all(kind in READER_KINDS for kind in kinds), (
                f"overlap: {kinds}"
            )
            if side == "nxlock" and worker.kind not in READER_KINDS:
                fence = int(worker.detail)
                assert fence > self._last_fence, f"fence {fence} follows {self._last_fence}"
                self._last_fence = fence
            self.hold_counts[worker] += 1
            self.alternation_counts[side] += side != self._last_side
            self._last_side = side
