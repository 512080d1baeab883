"""Runs commands and manages child processes."""

import ctypes
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .model import BenchError

type Command = Sequence[str | Path]
REPLY_TIMEOUT_S = 120


def run_command(*command: str | Path, cwd: Path | None = None) -> str:
    """Runs `command` to completion and returns its stdout."""
    try:
        result = subprocess.run(
            command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error
    if result.returncode != 0:
        raise BenchError(f"{command[0]} failed: {result.stdout}{result.stderr}".strip())
    return result.stdout


class ChildProcess:
    """A process with a line-based protocol on stdin and stdout. It inherits stderr."""

    def __init__(self, command: Command) -> None:
        self.name = Path(command[0]).name
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._cpu_clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self._process.pid, ctypes.byref(self._cpu_clock))

    def send_line(self, line: str) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(f"{line}\n".encode())
        except BrokenPipeError as error:
            raise BenchError(f"{self.name} has exited") from error

    def receive_line(self, timeout_s: float = REPLY_TIMEOUT_S) -> str:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], timeout_s)[0]:
            raise BenchError(f"{self.name} did not reply within {timeout_s:.0f} s")
        line = self._process.stdout.readline().decode()
        if not line:
            raise BenchError(f"{self.name} exited with status {self._process.wait()}")
        return line.strip()

    def get_cpu_ns(self) -> int:
        try:
            return time.clock_gettime_ns(self._cpu_clock.value)
        except OSError as error:
            raise BenchError(f"{self.name} has exited") from error

    def wait_for_end_of_output(self, timeout_s: float) -> None:
        """Returns once the process and all descendants that inherited its stdout have exited."""
        assert self._process.stdout
        deadline = time.monotonic() + timeout_s
        while select.select([self._process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            if not self._process.stdout.read(4096):
                return
        raise BenchError(f"{self.name} or a descendant is still running after {timeout_s:g} s")

    def send_signal(self, signal_number: signal.Signals) -> None:
        self._process.send_signal(signal_number)

    def stop(self) -> None:
        with self._process:
            self._process.kill()
