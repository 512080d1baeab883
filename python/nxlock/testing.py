"""A temporary server, for tests of code that uses nxlock."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from ._base_lock import BaseLock
from ._blocking import Client

_TIMEOUT_S = 30
_POLL_INTERVAL_S = 0.01


def wait_until(predicate: Callable[[], object], description: str) -> None:
    """Polls `predicate`, and raises TimeoutError if it stays false for 30 seconds."""
    deadline = time.monotonic() + _TIMEOUT_S
    while not predicate():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {_TIMEOUT_S} s waiting for {description}")
        time.sleep(_POLL_INTERVAL_S)


class TemporaryServer:
    """A redis-server or valkey-server from PATH, on a Unix socket, without persistence."""

    def __init__(self) -> None:
        executable = shutil.which("redis-server") or shutil.which("valkey-server")
        if not executable:
            raise FileNotFoundError("neither redis-server nor valkey-server is on PATH")
        self._directory = Path(tempfile.mkdtemp(prefix="nxlock-"))
        self._log_path = self._directory / "server.log"
        socket_path = self._socket_path = self._directory / "server.sock"
        self.url = f"unix://{socket_path}?restart_wait=0"
        with self._log_path.open("w") as log:
            self._process = subprocess.Popen(
                [executable, "--port", "0", "--unixsocket", socket_path, "--save", ""],
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(self._is_ready, f"{executable} to start")
        except BaseException:
            self.stop()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"the server exited: {self._log_path.read_text()}")
        with socket.socket(socket.AF_UNIX) as connection:
            return connection.connect_ex(str(self._socket_path)) == 0

    def stop(self) -> None:
        """Kills the server and deletes its directory."""
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._directory, ignore_errors=True)

    def revoke(self, target: str | BaseLock) -> None:
        """Deletes the holds on a name, or on a lock's names, so that others can acquire it.

        The holder detects the loss at its next renewal or its release.
        """
        names = target if isinstance(target, str) else target.name
        with Client(self.url) as client:
            for name in (names,) if isinstance(names, str) else names:
                client.break_lock(name, now=True)

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Simulates an outage: the server does not reply during the block."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)
