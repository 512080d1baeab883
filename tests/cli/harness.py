"""Fixtures for the command's tests: a Redis server, a fault proxy and nxlock processes.

A test program subclasses CommandTest and ends in unittest.main(). $NXLOCK is the command's path.
"""

import contextlib
import itertools
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

NXLOCK = os.path.abspath(os.environ["NXLOCK"])
REDIS_SERVER = os.environ.get("REDIS_SERVER", "redis-server")
TIMEOUT_SECONDS = 30  # only a failing test waits this long


def wait_until(condition, description):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out after {TIMEOUT_SECONDS} s waiting for {description}")
        time.sleep(0.005)
    return result


def read_process_stat(pid):
    """Returns the fields of /proc/PID/stat from `state` on, or [] if `pid` does not exist."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except FileNotFoundError, ProcessLookupError:
        return []


def is_alive(pid):
    return read_process_stat(pid)[:1] not in ([], ["Z"], ["X"])


def is_stopped(pid):
    return read_process_stat(pid)[:1] == ["T"]


def list_session_pids(session):
    pids = (int(entry) for entry in os.listdir("/proc") if entry.isdigit())
    return [pid for pid in pids if read_process_stat(pid)[3:4] == [str(session)] and is_alive(pid)]


def kill_session(process):
    """Kills every process in the session that `process` leads."""
    for pid in list_session_pids(process.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()
    for stream in (process.stdin, process.stdout, process.stderr):
        if stream:
            stream.close()


def reset_ignored_signals():
    """Gives child processes default dispositions, even if the runner ignores signals (nohup)."""
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "TSTP", "TTIN", "TTOU"):
        number = signal.Signals[f"SIG{name}"]
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


class Server:
    """A private redis-server on a loopback port."""

    def __init__(self, *options, password=None):
        self.password = password
        self.directory = tempfile.TemporaryDirectory()
        self.socket_path = f"{self.directory.name}/socket"
        if password:
            options += ("--requirepass", password)
        # Another program may bind the port between the probe and the server's bind.
        if not any(self._start_process(options) for _ in range(10)):
            raise AssertionError("redis-server failed to start in 10 attempts")
        self.url = f"redis://127.0.0.1:{self.port}?restart_wait=0"

    def _start_process(self, options):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.process = subprocess.Popen(
            [REDIS_SERVER, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
            + ["--dir", self.directory.name, "--unixsocket", self.socket_path, *options],
            stdout=subprocess.DEVNULL,
        )
        wait_until(lambda: self.process.poll() is not None or self.responds_to_ping(), "the server")
        return self.process.poll() is None

    def responds_to_ping(self):
        with contextlib.suppress(OSError):
            return self.send_command("PING") == "PONG"
        return False

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.directory.cleanup()

    def send_command(self, *arguments):
        """Sends one command. Returns strings as str; raises ConnectionError on an error reply."""
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect(self.socket_path)
            if self.password:
                connection.sendall(_encode_command(("AUTH", self.password)))
                _read_reply(replies)
            connection.sendall(_encode_command(arguments))
            return _read_reply(replies)


def _encode_command(arguments):
    parts = [
        argument if isinstance(argument, bytes) else os.fsencode(str(argument))
        for argument in arguments
    ]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts)


def _read_reply(replies):
    line = replies.readline()
    reply_type, payload = line[:1], line[1:-2]
    if reply_type == b"+":
        return payload.decode()
    if reply_type not in (b":", b"$", b"*"):
        raise ConnectionError(line)
    number = int(payload)
    if reply_type == b":":
        return number
    if number < 0:
        return None
    if reply_type == b"$":
        return os.fsdecode(replies.read(number + 2)[:-2])
    return [_read_reply(replies) for _ in range(number)]


class FaultProxy:
    """A TCP proxy to a Server that discards all data while `drop_traffic` is true."""

    def __init__(self, server):
        self.server = server
        self.drop_traffic = False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self.listener.getsockname()[1]}?restart_wait=0"
        self.peers = {}
        self.running = True
        self.thread = threading.Thread(target=self._run_proxy_loop)
        self.thread.start()

    def _run_proxy_loop(self):
        while self.running:
            for source in select.select([self.listener, *self.peers], [], [], 0.05)[0]:
                if source is self.listener:
                    client_socket = self.listener.accept()[0]
                    server_socket = socket.create_connection(("127.0.0.1", self.server.port))
                    self.peers.update({client_socket: server_socket, server_socket: client_socket})
                elif source in self.peers and not self._forward_data(source):
                    self.peers.pop(self.peers[source]).close()
                    self.peers.pop(source).close()

    def _forward_data(self, source):
        try:
            data = source.recv(65536)
            if not self.drop_traffic:
                self.peers[source].sendall(data)
        except OSError:
            return False
        return bool(data)

    def stop(self):
        self.running = False
        self.thread.join()
        for item in (self.listener, *self.peers):
            item.close()


class CommandTest(unittest.TestCase):
    """One server for the class; for each test an empty database and a working directory."""

    @classmethod
    def setUpClass(cls):
        reset_ignored_signals()
        cls.server = Server()
        cls.addClassCleanup(cls.server.stop)

    def setUp(self):
        self.server.send_command("FLUSHALL")
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("NXLOCK_", "REDIS", "NOTIFY_SOCKET", "WATCHDOG_"))
        }
        self.env.update(NXLOCK=NXLOCK, NXLOCK_URL=self.server.url, SHELL="/bin/sh", LC_ALL="C")
        self._marker_counter = itertools.count()

    def start_server(self, *options, password=None):
        server = Server(*options, password=password)
        self.addCleanup(server.stop)
        return server

    def start_cluster(self):
        """Starts a Cluster of one node. Its bus port is the client port plus 10,000."""
        server = self.start_server("--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1")
        server.send_command("CLUSTER", "ADDSLOTS", *range(16384))
        wait_until(lambda: "state:ok" in server.send_command("CLUSTER", "INFO"), "the Cluster")
        return server

    def start_quorum(self, query="restart_wait=0"):
        """Starts three servers, and makes them the default URL."""
        servers = [self.start_server() for _ in range(3)]
        addresses = ",".join(f"127.0.0.1:{server.port}" for server in servers)
        self.env["NXLOCK_URL"] = f"redis-quorum://{addresses}?{query}"
        return servers

    def start_proxy(self, server=None):
        proxy = FaultProxy(server or self.server)
        self.addCleanup(proxy.stop)
        return proxy

    def spawn(self, command, **options):
        """Starts `command` in a new session, which is killed when the test ends."""
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "errors": "surrogateescape",
            "encoding": "utf-8",
            "env": self.env,
            "cwd": self.directory,
        }
        process = subprocess.Popen(command, start_new_session=True, **(defaults | options))
        self.addCleanup(kill_session, process)
        return process

    def start_nxlock(self, *args, **options):
        return self.spawn([NXLOCK, *args], **options)

    def wait_for_exit(self, process, expected_status=0, stdin=None):
        """Waits for `process` to exit and for EOF on its output, and checks its exit status."""
        out, err = process.communicate(stdin, timeout=TIMEOUT_SECONDS)
        self.assertEqual(process.returncode, expected_status, f"{process.args} stderr: {err}")
        self.assertNotIn("Sanitizer", err or "")
        return subprocess.CompletedProcess(process.args, expected_status, out, err)

    def read_stderr_until(self, process, expected_text):
        """Consumes stderr up to `expected_text`, without buffering what follows."""
        text = b""
        while not text.endswith(expected_text.encode()):
            is_readable = select.select([process.stderr], [], [], TIMEOUT_SECONDS)[0]
            byte = is_readable and os.read(process.stderr.fileno(), 1)
            self.assertTrue(byte, f"stderr has no {expected_text!r}: {text!r}")
            text += byte

    def run_nxlock(self, *args, expected_status=0, **options):
        """Runs nxlock until it exits. The result has `stdout` and `stderr`."""
        return self.wait_for_exit(self.start_nxlock(*args, **options), expected_status)

    def run_shell(self, script, expected_status=0):
        return self.wait_for_exit(self.spawn(["bash", "-c", script]), expected_status)

    def start_holder(self, *args, script="read -r line"):
        """Runs `script` under `nxlock run ARGS`, and returns once it has started.

        By default it holds the lock until release_holder().
        """
        marker_file = f"holding-{next(self._marker_counter)}"
        command = ("-c", f"echo >{marker_file}; {script}")
        process = self.start_nxlock("run", *args, *command, stdin=subprocess.PIPE)
        self.read_file(marker_file)
        return process

    def release_holder(self, holder, expected_status=0):
        return self.wait_for_exit(holder, expected_status, stdin="\n")

    def start_waiter(self, *args):
        """Starts `nxlock run ARGS`, and returns once it is in the wait queue."""
        before = self.get_collection_sizes()
        process = self.start_nxlock("run", *args)
        wait_until(lambda: self.get_collection_sizes() != before, "the waiter's queue entry")
        return process

    def get_collection_sizes(self):
        """Returns the element count of each key that is not a string."""
        size_commands = {"list": "LLEN", "hash": "HLEN", "zset": "ZCARD", "set": "SCARD"}
        key_types = {
            key: self.server.send_command("TYPE", key)
            for key in self.server.send_command("KEYS", "*")
        }
        return {
            key: self.server.send_command(size_commands[key_type], key)
            for key, key_type in key_types.items()
            if key_type in size_commands
        }

    def is_locked(self, name):
        return self.server.send_command("EXISTS", f"lock:{name}") == 1

    def file_exists(self, name):
        return (self.directory / name).exists()

    def read_file(self, name):
        """Waits for a whole line in a file of the working directory, and returns its text."""
        path = self.directory / name
        wait_until(lambda: path.exists() and path.read_text().endswith("\n"), f"the file {name}")
        return path.read_text().strip()

    def read_pid(self, name):
        return int(self.read_file(name))


def build_python_command(source):
    """Returns the argv that runs the Python code `source`."""
    return (sys.executable, "-ISc", source)
