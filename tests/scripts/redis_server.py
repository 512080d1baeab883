"""A private redis-server with a minimal RESP2 client, and a reader for generated scripts."""

import contextlib
import functools
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 30


@functools.cache
def read_script(path: str) -> str:
    """Returns the Lua text in a C file that cmake/embed-lua.cmake generated."""
    return bytes.fromhex("".join(re.findall(r"0x(..),", Path(path).read_text()))).decode()


class Connection:
    def __init__(self, connected_socket: socket.socket) -> None:
        self.socket = connected_socket
        self.reader = connected_socket.makefile("rb")

    def execute(self, *arguments: object) -> Any:
        """Sends one command and returns its reply. Raises RuntimeError for an error reply."""
        encoded = [str(argument).encode() for argument in arguments]
        body = b"".join(b"$%d\r\n%s\r\n" % (len(item), item) for item in encoded)
        self.socket.sendall(b"*%d\r\n%s" % (len(encoded), body))
        return self.read_reply()

    def read_reply(self) -> Any:
        line = self.reader.readline().decode()
        reply_type, text = line[:1], line[1:-2]
        match reply_type:
            case "+":
                return text
            case ":":
                return int(text)
            case "$" | "*" if text == "-1":
                return None
            case "$":
                return self.reader.read(int(text) + 2)[:-2].decode()
            case "*":
                return [self.read_reply() for _ in range(int(text))]
        raise RuntimeError(f"unexpected reply {line!r}")


@contextlib.contextmanager
def start_server() -> Iterator[Connection]:
    """Runs $REDIS_SERVER on a Unix socket in a temporary directory, and connects to it."""
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as client:
        path = f"{directory}/redis.sock"
        program = os.environ.get("REDIS_SERVER", "redis-server")
        command = [program, "--port", "0", "--unixsocket", path, "--save", ""]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + TIMEOUT_SECONDS
                while client.connect_ex(path) != 0:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"{program} does not listen on {path}")
                    time.sleep(0.01)
                client.settimeout(TIMEOUT_SECONDS)
                connection = Connection(client)
                with connection.reader:
                    yield connection
            finally:
                server.kill()
