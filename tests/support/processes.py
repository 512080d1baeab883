"""Server and worker processes on loopback that can be killed, suspended and restarted."""

import binascii
import functools
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
SLOT_COUNT = 16384
CLUSTER_BUS_PORT_OFFSET = 10000
SERVER_PROGRAM = os.environ.get("REDIS_SERVER", "redis-server")


class ServerError(Exception):
    """A server is unreachable, timed out, returned an error, or is not in the required state."""


def wait_until(condition: Callable[[], object], timeout_s: float) -> bool:
    """Polls `condition`, ignoring ServerError. Returns false on timeout."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with suppress(ServerError):
            if condition():
                return True
        time.sleep(0.02)
    return False


class Process:
    """A child process that receives SIGKILL when the thread that started it exits."""

    def __init__(
        self, command: Sequence[object], log_path: Path, pipe_stdout: bool = False
    ) -> None:
        argv = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
        with log_path.open("a") as log_file:
            self._child = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if pipe_stdout else log_file,
                stderr=log_file,
                bufsize=0,
            )
        self.pid = self._child.pid
        self.stdout = self._child.stdout

    def write_line(self, line: str) -> None:
        with suppress(BrokenPipeError):
            self._child.stdin.write(f"{line}\n".encode())

    def close_stdin(self) -> None:
        self._child.stdin.close()

    def get_exit_status(self) -> int | None:
        return self._child.poll()

    def suspend(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        with self._child:
            self._child.kill()


def reserve_port(cleanup: ExitStack, port: int = 0) -> int:
    """Returns a port that a server can bind, and that stays reserved while the server is down."""
    reservation = cleanup.enter_context(socket.socket())
    reservation.bind((HOST, port))
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return reservation.getsockname()[1]


def _reserve_cluster_port(cleanup: ExitStack) -> int:
    """Also reserves the bus port, which Redis 6.2 cannot configure."""
    while True:
        port = reserve_port(cleanup)
        with suppress(OSError, OverflowError):
            reserve_port(cleanup, port + CLUSTER_BUS_PORT_OFFSET)
            return port


@functools.cache
def get_server_major_version() -> int:
    return int(re.search(rb"v=(\d+)", subprocess.check_output([SERVER_PROGRAM, "--version"]))[1])


def compute_slot(key: bytes) -> int:
    tag, closing_brace, _ = key.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag if tag and closing_brace else key, 0) % SLOT_COUNT


def encode_command(arguments: Sequence[object]) -> bytes:
    parts = [arg if isinstance(arg, bytes) else str(arg).encode() for arg in arguments]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%b\r\n" % (len(p), p) for p in parts)


def _read_reply(stream: BufferedIOBase) -> Any:
    line = stream.readline()
    reply_type, payload = line[:1], line[1:-2]
    if reply_type in (b"", b"-"):
        raise ServerError(payload.decode(errors="replace"))
    if reply_type == b"+":
        return payload
    number = int(payload)
    if reply_type == b":":
        return number
    if number < 0:
        return None
    if reply_type == b"*":
        return [_read_reply(stream) for _ in range(number)]
    return stream.read(number + 2)[:-2]


class Server:
    """A Redis server that writes a snapshot only on SAVE or on a full resynchronization."""

    def __init__(
        self,
        directory: Path,
        cleanup: ExitStack,
        *config_lines: str,
        sentinel: bool = False,
        cluster: bool = False,
    ) -> None:
        self.port = _reserve_cluster_port(cleanup) if cluster else reserve_port(cleanup)
        self.address = f"{HOST}:{self.port}"
        self.directory = directory / f"{'sentinel' if sentinel else 'server'}-{self.port}"
        self.directory.mkdir()
        self._config_path = self.directory / "redis.conf"
        base_config = [f"bind {HOST}", f"port {self.port}", f'dir "{self.directory}"']
        if not sentinel:
            base_config += ['save ""', "repl-diskless-sync-delay 0"]
        if cluster:
            base_config += ["cluster-enabled yes", f"cluster-announce-ip {HOST}"]
        self._config_path.write_text("\n".join([*base_config, *config_lines, ""]))
        # setarch restores address randomization, which a run under TSan disables.
        self._command = ["setarch", "linux64", SERVER_PROGRAM, self._config_path]
        self._command += ["--sentinel"] * sentinel
        self.start()
        cleanup.callback(lambda: self.process.kill())

    def __str__(self) -> str:
        return self.directory.name

    def start(self, *environment: str) -> None:
        """Each element of `environment` is NAME=VALUE."""
        self.process = Process(["env", *environment, *self._command], self.directory / "log")
        if not wait_until(lambda: self.execute("ROLE"), 30):
            raise RuntimeError(f"{self} did not start; see {self.directory}/log")

    def disable_address_randomization(self) -> None:
        """Restarts the server. Later restarts keep the setting."""
        self._command.insert(2, "--addr-no-randomize")
        self.process.kill()
        self.start()

    def execute(self, *arguments: object) -> Any:
        try:
            with socket.create_connection((HOST, self.port), timeout=2) as connection:
                connection.sendall(encode_command(arguments))
                with connection.makefile("rb") as stream:
                    return _read_reply(stream)
        except OSError as error:
            raise ServerError(str(error)) from error

    def create_user(self, name: str, rules: str) -> None:
        """Creates an ACL user that also exists after a restart."""
        self.execute("ACL", "SETUSER", name, *rules.split())
        with self._config_path.open("a") as config_file:
            config_file.write(f"user {name} {rules}\n")

    def set_eviction_policy(self, policy: str) -> None:
        self.execute("CONFIG", "SET", "maxmemory", "1gb")
        self.execute("CONFIG", "SET", "maxmemory-policy", policy)

    def evict_keys(self) -> None:
        """Lowers maxmemory until the server has evicted every key that has a TTL."""
        self.execute("CONFIG", "SET", "maxmemory", 1)
        wait_until(lambda: not re.search(rb"expires=[1-9]", self.execute("INFO", "keyspace")), 1)
        self.execute("CONFIG", "SET", "maxmemory", "1gb")

    def is_primary(self) -> bool:
        return self.execute("ROLE")[0] == b"master"

    def has_synced(self) -> bool:
        return b"master_link_status:up" in self.execute("INFO", "replication")
