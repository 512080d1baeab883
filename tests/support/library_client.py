"""An nxlock client in a child process. library_driver.c documents the commands."""

import itertools
import os
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from support.processes import Process

# Only a failing test waits this long.
WAIT_MS = 30_000
REPLY_TIMEOUT_S = 45


def get_time_us() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000


class Reply(NamedTuple):
    request: str
    handle: int
    status: str
    time_us: int
    number: int
    text: str

    def expect(self, *statuses: str) -> Reply:
        assert self.status in statuses, (
            f'"{self.request}" returned {self.status}, expected {" or ".join(statuses)}: {self.text}'
        )
        return self


def await_reply(future: Future[Reply], status: str = "ok") -> Reply:
    return future.result(REPLY_TIMEOUT_S).expect(status)


class LibraryClient:
    def __init__(self, directory: Path, cleanup: ExitStack, url: str, program: str = "") -> None:
        """Starts `program`, or $LIBRARY_DRIVER. The first command must be "open"."""
        self._log_path = Path(tempfile.mkdtemp(dir=directory)) / "log"
        command = [program or os.environ["LIBRARY_DRIVER"], url]
        self.process = Process(command, self._log_path, pipe_stdout=True)
        self._request_ids = itertools.count(1)
        self._pending_requests: dict[int, tuple[str, Future[Reply]]] = {}
        descriptor = os.dup(self.process.stdout.fileno())
        threading.Thread(target=self._read_replies, args=[descriptor], daemon=True).start()
        cleanup.callback(self.process.kill)

    def _read_replies(self, descriptor: int) -> None:
        # The last line of a killed process may be incomplete.
        with open(descriptor, errors="replace") as replies, suppress(ValueError):
            for line in replies:
                request_id, status, time_us, number, text = line.rstrip("\n").split(" ", 4)
                request, future = self._pending_requests.pop(int(request_id))
                future.set_result(
                    Reply(request, int(request_id), status, int(time_us), int(number), text)
                )
        with suppress(FileNotFoundError):
            error = RuntimeError(f"library_driver exited: {self._log_path.read_text()}")
            for _, future in self._pending_requests.copy().values():
                future.set_exception(error)

    def submit(
        self,
        command: str,
        name: str = "",
        *,
        lock: Reply | None = None,
        wait_ms: int = 0,
        duration_ms: int = 0,
        text: str = "",
    ) -> Future[Reply]:
        """Starts a call. `lock` is the reply of the call that acquired it."""
        request_id, future = next(self._request_ids), Future()
        description = f"{command} {name or (lock.request if lock else '')}".strip()
        self._pending_requests[request_id] = description, future
        fields = [command, name or "-", lock.handle if lock else 0, wait_ms, duration_ms]
        self.process.write_line(" ".join(map(str, [request_id, *fields, text or "-"])))
        return future

    def try_call(self, command: str, name: str = "", **arguments) -> Reply:
        return self.submit(command, name, **arguments).result(REPLY_TIMEOUT_S)

    def call(self, command: str, name: str = "", *, expected: str = "ok", **arguments) -> Reply:
        return self.try_call(command, name, **arguments).expect(expected)

    def acquire(self, name: str, **arguments) -> Reply:
        return self.call("acquire", name, wait_ms=WAIT_MS, **arguments)

    def assert_held(self, lock: Reply) -> None:
        self.call("get_deadline", lock=lock)
