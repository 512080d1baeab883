"""A TCP proxy on loopback that limits the bandwidth of each connection in each direction."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .servers import HOST

CHUNK_SIZE = 65536
MAX_BURST_S = 0.02


def _copy_bytes(source: socket.socket, target: socket.socket, bytes_per_second: int) -> None:
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    due_time = 0.0
    with suppress(OSError):
        while chunk := source.recv(CHUNK_SIZE):
            target.sendall(chunk)
            due_time = max(due_time, time.monotonic() - MAX_BURST_S) + len(chunk) / bytes_per_second
            time.sleep(max(0, due_time - time.monotonic()))
    for connection in (source, target):
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _serve_client(client: socket.socket, server_port: int, bytes_per_second: int) -> None:
    with suppress(OSError), client, socket.create_connection((HOST, server_port)) as server:
        replies = threading.Thread(
            target=_copy_bytes, args=(server, client, bytes_per_second), daemon=True
        )
        replies.start()
        _copy_bytes(client, server, bytes_per_second)
        replies.join()


@contextmanager
def start_throttle(server_port: int, bytes_per_second: int) -> Iterator[int]:
    """Yields the proxy's port."""

    def accept_clients() -> None:
        with suppress(OSError):
            while True:
                arguments = (listener.accept()[0], server_port, bytes_per_second)
                threading.Thread(target=_serve_client, args=arguments, daemon=True).start()

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=accept_clients, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
