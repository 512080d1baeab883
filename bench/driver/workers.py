"""The driver's side of the worker protocol, which bench/README.md documents."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from .install import Programs
from .model import BenchError, Case, Peer, Runtime
from .process import REPLY_TIMEOUT_S, ChildProcess

type Job = Mapping[str, object]


def _expect_reply(
    worker: ChildProcess, expected: str, extra_timeout_s: float = 0
) -> dict[str, float]:
    line = worker.receive_line(extra_timeout_s + REPLY_TIMEOUT_S)
    status, *fields = line.split(" ")
    if status != expected:
        raise BenchError(f"{worker.name} replied {line!r}, expected {expected!r}")
    return {key: float(value) for key, value in (field.split("=") for field in fields)}


def send_jobs(workers: Sequence[ChildProcess], jobs: Sequence[Job]) -> None:
    for worker, job in zip(workers, jobs, strict=True):
        worker.send_line(" ".join(f"{key}={value}" for key, value in job.items()))
    for worker in workers:
        _expect_reply(worker, "ready")


def start_jobs(workers: Sequence[ChildProcess], seconds: float) -> int:
    """Starts the jobs and returns their deadline on the monotonic clock."""
    deadline_ns = time.monotonic_ns() + round(seconds * 1e9)
    for worker in workers:
        worker.send_line(str(deadline_ns))
    return deadline_ns


def await_reports(workers: Sequence[ChildProcess], seconds: float) -> list[dict[str, float]]:
    """Waits for the jobs to finish and returns the metrics that each worker reports."""
    return [_expect_reply(worker, "done", seconds) for worker in workers]


class WorkerPool:
    """Reuses workers between measurements, so that JIT-compiled code stays warm."""

    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self._workers: defaultdict[tuple[Runtime, str, bool], list[ChildProcess]] = defaultdict(
            list
        )
        self.warmed_cases: set[Case] = set()

    @contextmanager
    def borrow_workers(self, peer: Peer, worker_count: int) -> Iterator[list[ChildProcess]]:
        """After a BenchError the workers' protocol state is unknown, so they are stopped."""
        runtime, single_process = peer.runtime, worker_count == 1
        workers = self._workers[runtime, peer.build, single_process]
        while len(workers) < worker_count:
            workers.append(
                ChildProcess(
                    self._programs.get_worker_command(
                        runtime, single_process=single_process, build=peer.build
                    )
                )
            )
        try:
            yield workers[:worker_count]
        except BenchError:
            while workers:
                workers.pop().stop()
            self.warmed_cases = {case for case in self.warmed_cases if case.peer.runtime != runtime}
            raise

    def stop_all(self) -> None:
        for workers in self._workers.values():
            for worker in workers:
                worker.stop()
