"""The lifetime of a client's connection: opening, closing, fork and interpreter exit."""

import atexit
import functools
import itertools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from . import _native
from ._callbacks import clients_by_id, locks_by_address, watches_by_id
from ._errors import ClosedError
from ._options import convert_names
from ._types import Counters, Credentials, Event

_client_ids = itertools.count(1)


class BaseClient(ABC):
    _lock_type: Callable[..., Any]
    _context_type: Callable[..., Any]

    def __init__(
        self,
        url: str | Iterable[str] | None = None,
        *,
        on_event: Callable[[Event], object] | None = None,
        get_credentials: Callable[[int], Credentials] | None = None,
    ) -> None:
        self._urls = None if url is None else convert_names(url, "url")
        self._on_event = on_event
        self._get_credentials = get_credentials
        self._id = next(_client_ids)
        self._is_closed = False
        self._reset_connection()
        clients_by_id[self._id] = self

    def __reduce__(self) -> str:
        raise TypeError("a client cannot be pickled: pass its URL to the other process")

    def _reset_connection(self) -> None:
        self._connection: _native.Connection | None = None
        self._connect_mutex = threading.RLock()
        self._connect_token = _native.CancelToken()

    def _connect(self, token: _native.CancelToken) -> _native.Connection:
        with self._connect_mutex:
            if not self._connection and not self._is_closed:
                _register_exit_handler(os.getpid())
                self._connect_token = token
                self._connection = _native.open_connection(
                    self._urls,
                    self._id,
                    self._on_event is not None,
                    self._get_credentials is not None,
                    token,
                )
            if not self._connection:
                raise ClosedError("the client is closed")
            return self._connection

    def _close_connection(self) -> None:
        self._is_closed = True
        self._connect_token.cancel()
        with self._connect_mutex:
            connection = self._connection
        if connection:
            connection.close()
        for watch in list(watches_by_id.values()):
            if watch._client is self:
                watch.stop()

    @abstractmethod
    async def _get_connection(self) -> _native.Connection:
        """Connects if this process has not yet done so."""

    @abstractmethod
    async def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Calls a native function that takes a future and the connection."""

    @abstractmethod
    async def _call_blocking[R](self, function: Callable[..., R], *arguments: object) -> R:
        """Calls a native function that takes the connection and always blocks."""

    @abstractmethod
    def _call_handle(self, function: Callable[..., Any], *arguments: object) -> Awaitable[None]:
        """Calls a native function that takes a future and a lock handle. It is not cancellable."""

    @staticmethod
    @abstractmethod
    async def _resolve(result: Any) -> Any:
        """Awaits `result` in the asyncio client, and returns it in the blocking client."""

    @property
    def counters(self) -> Counters:
        """Totals since this process connected. No I/O."""
        if not self._connection:
            return Counters(0, 0, 0, 0, 0, 0, 0, 0)
        return Counters(*self._connection.get_counters())


def _close_clients() -> None:
    """Releases every lock, and stops the callback threads before the interpreter finalizes."""
    for client in list(clients_by_id.values()):
        client._close_connection()


@functools.cache
def _register_exit_handler(pid: int) -> None:
    """Runs once per process, since multiprocessing clears a child's exit handlers."""
    atexit.register(_close_clients)


def _reset_after_fork() -> None:
    _native.set_main_thread(threading.get_ident())
    locks_by_address.clear()
    for watch in list(watches_by_id.values()):
        watch._is_stopped = True
    watches_by_id.clear()
    for client in list(clients_by_id.values()):
        client._reset_connection()


_native.set_main_thread(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=_reset_after_fork)
