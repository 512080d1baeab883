"""A loopback proxy that parses commands, and can send each one to a different server."""

import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from io import BufferedIOBase

from support.processes import HOST, Server, compute_slot, encode_command

Command = list[bytes]
# The server that executes a command, the encoded reply, or None for the proxy's target.
Route = Server | bytes | None

SCRIPT_COMMANDS = (b"EVAL", b"EVALSHA")
# Connection state, which is replayed on each new upstream connection.
SESSION_COMMANDS = (b"AUTH", b"HELLO", b"SELECT")


def route_by_first_key(command: Command, shards: Sequence[Server]) -> Route:
    """Routes as Envoy and twemproxy do: a script's other keys are not checked."""
    if command[0] in SCRIPT_COMMANDS and int(command[2]):
        return shards[compute_slot(command[3]) % len(shards)]
    if command[0] in (b"GET", b"MGET"):
        return shards[compute_slot(command[1]) % len(shards)]
    return shards[0] if command[0] in (b"AUTH", b"PING") else b"-ERR unsupported command\r\n"


def refuse_command(_: Command) -> Route:
    raise ConnectionError("the proxy has no target")


def _read_line(stream: BufferedIOBase) -> bytes:
    if not (line := stream.readline()).endswith(b"\r\n"):
        raise ConnectionError("end of stream")
    return line


def _read_command(stream: BufferedIOBase) -> Command:
    argument_count = int(_read_line(stream)[1:])
    command = [stream.read(int(_read_line(stream)[1:]) + 2)[:-2] for _ in range(argument_count)]
    return [command[0].upper(), *command[1:]]


def _read_encoded_reply(stream: BufferedIOBase) -> bytes:
    line = _read_line(stream)
    if line[:1] == b"$" and (length := int(line[1:])) >= 0:
        return line + stream.read(length + 2)
    if line[:1] == b"*":
        return line + b"".join(_read_encoded_reply(stream) for _ in range(int(line[1:])))
    return line


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _forward_bytes(source: BufferedIOBase, destination: socket.socket) -> None:
    with suppress(OSError, ValueError):
        while data := source.read1():
            destination.sendall(data)
    _shut_down(destination)


class CommandProxy:
    """Client connections stay open when `target` changes.

    `route_command` runs on the connection's thread, and closes the connection by raising
    ConnectionError. A connection that subscribes stays on its server.
    """

    def __init__(self, cleanup: ExitStack, target: Server) -> None:
        self.target = target
        self.route_command: Callable[[Command], Route] = lambda _: None
        self._clients: set[socket.socket] = set()
        self._listener = cleanup.enter_context(socket.create_server((HOST, 0)))
        self.port = self._listener.getsockname()[1]
        self.address = f"{HOST}:{self.port}"
        cleanup.callback(self.close_connections)
        cleanup.callback(_shut_down, self._listener)
        threading.Thread(target=self._accept_clients, daemon=True).start()

    def close_connections(self) -> None:
        for client in self._clients.copy():
            _shut_down(client)

    def _accept_clients(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._clients.add(client)
                threading.Thread(target=self._serve_client, args=[client], daemon=True).start()

    def _serve_client(self, client: socket.socket) -> None:
        with suppress(OSError), client, ExitStack() as cleanup:
            cleanup.callback(self._clients.discard, client)
            requests = cleanup.enter_context(client.makefile("rb"))
            session_commands: list[Command] = []
            upstreams = {}
            while True:
                command = _read_command(requests)
                route = self.route_command(command) or self.target
                if isinstance(route, bytes):
                    client.sendall(route)
                    continue
                if (process := route.process) not in upstreams:
                    upstream = cleanup.enter_context(socket.create_connection((HOST, route.port)))
                    replies = cleanup.enter_context(upstream.makefile("rb"))
                    upstreams[process] = upstream, replies
                    for session_command in session_commands:
                        upstream.sendall(encode_command(session_command))
                        _read_encoded_reply(replies)
                upstream, replies = upstreams[process]
                upstream.sendall(encode_command(command))
                if command[0].endswith(b"SUBSCRIBE"):
                    threading.Thread(
                        target=_forward_bytes, args=[replies, client], daemon=True
                    ).start()
                    return _forward_bytes(requests, upstream)
                if command[0] in SESSION_COMMANDS:
                    session_commands.append(command)
                client.sendall(_read_encoded_reply(replies))
