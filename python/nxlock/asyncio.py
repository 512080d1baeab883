"""The asyncio client. It has the methods of nxlock.Client, as coroutines."""

import asyncio
import functools
import inspect
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, Self, Unpack

from . import _native
from ._base_context import BaseContext
from ._base_lock import BaseLock, log_unconfirmed_release, report_loss
from ._callbacks import call_listener
from ._errors import ClosedError, Error, LostError, UnavailableError
from ._inspection import InspectionMethods
from ._locking import LockingMethods
from ._native import convert_timeout
from ._operation import Asynchronous
from ._options import Duration, LockOptions, Names, build_options, convert_names
from ._recipes import RecipeMethods
from ._types import Loss, Participant
from ._watch import BaseWatch

__all__ = ["Client", "HolderWatch", "Lock", "LockContext", "OnceLock"]


class Lock(BaseLock, Asynchronous):
    """A held lock. It renews itself until it is released, even while the event loop stalls."""

    __slots__ = ("_ended",)
    _ended: asyncio.Event  # created by the first wait_lost()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, error_type: object, error: BaseException | None, traceback: object
    ) -> None:
        await self._exit_block(error)

    async def _exit_block(self, error: BaseException | None) -> None:
        if not self._handle.is_released:
            try:
                await self._finish_block(error)
            except LostError as loss:
                report_loss(loss, error)

    def _finish_block(self, error: BaseException | None) -> Awaitable[None]:
        return self._end_hold(_native.release)

    def _notify_loss(self) -> None:
        if loop := self._client._loop:
            loop.call_soon_threadsafe(self._run_loss_listeners)

    def _run_loss_listeners(self) -> None:
        self._wake_waiters()
        if listener := self._take_listener():
            call_listener(listener, self)

    def _wake_waiters(self) -> None:
        if ended := getattr(self, "_ended", None):
            ended.set()

    async def _end_hold(self, function: Callable[..., Any]) -> None:
        if self._is_watched:
            self._unwatch_loss()
            self._wake_waiters()
        try:
            await self._client._call_handle(function, self._handle)
        except UnavailableError as error:
            log_unconfirmed_release(error)

    async def wait_lost(self) -> Loss:
        """Waits until the hold ends or enters its grace period; Loss.CLOSED after a release."""
        if not hasattr(self, "_ended"):
            self._ended = asyncio.Event()
            self._client._awaited_locks.add(self)
            self._watch_loss()
        if not self.loss:
            self._client._get_attached_connection()
            await self._ended.wait()
        return self.loss or Loss.CLOSED

    async def release(self) -> None:
        """Raises LostError if the hold had already ended. Cancellation does not undo it."""
        await self._end_hold(_native.release)


class OnceLock(Lock):
    """The lock of a `once`. A block commits it unless it raises; release() aborts."""

    __slots__ = ()

    def _finish_block(self, error: BaseException | None) -> Awaitable[None]:
        return self.commit() if error is None else self.release()

    async def commit(self) -> None:
        """Marks the work as done, and releases the lock."""
        await self._end_hold(_native.commit_once)


def _require_coroutine_function(function: Callable[..., object]) -> None:
    if not inspect.iscoroutinefunction(function):
        raise TypeError(f"{function!r} is not a coroutine function; use nxlock.Client")


class LockContext[L: Lock](BaseContext):
    """Holds a lock during an `async with` block or, as a decorator, during each call."""

    __slots__ = ()

    async def __aenter__(self) -> L:
        self._mark_entered()
        try:
            lock: L = await self._acquire(self._name)
        except BaseException:
            self._is_entered = False
            raise
        self._lock = lock
        return lock

    async def __aexit__(
        self, error_type: object, error: BaseException | None, traceback: object
    ) -> None:
        await self._take_lock()._exit_block(error)

    def __call__[**P, R](
        self, function: Callable[P, Awaitable[R]]
    ) -> Callable[P, Coroutine[Any, Any, R]]:
        _require_coroutine_function(function)

        @functools.wraps(function)
        async def call_with_lock(*args: P.args, **kwargs: P.kwargs) -> R:
            async with await self._acquire_for_call(args, kwargs):
                return await function(*args, **kwargs)

        return call_with_lock


class HolderWatch(BaseWatch):
    """Yields the current holder and each later one; None if the lock is free or it is unknown."""

    def __init__(self, client: object, connection: _native.Connection, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        super().__init__(client, connection, name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.stop()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Participant | None:
        while not self._is_readable():
            self._changed.clear()
            await self._changed.wait()
        if self._is_stopped:
            raise StopAsyncIteration
        return self._read_holder()

    def _wake_reader(self) -> None:
        with suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self._changed.set)


def _dispatch_callbacks(client_reference: weakref.ref[Client]) -> None:
    if (client := client_reference()) and client._connection:
        with suppress(ClosedError):
            _native.dispatch_callbacks(client._connection, asyncio.get_running_loop())


def _end_connect_attempt(token: _native.CancelToken, attempt: asyncio.Future[Any]) -> None:
    if attempt.cancelled():
        token.cancel()


class _CacheDecorator(Protocol):
    def __call__[**P, R](
        self, function: Callable[P, Awaitable[R]], /
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...


class Client(
    LockingMethods[Lock, LockContext[Lock]],
    RecipeMethods[
        OnceLock,
        LockContext[OnceLock],
        Callable[[], Awaitable[bytes]],
        Coroutine[Any, Any, bytes],
        _CacheDecorator,
    ],
    InspectionMethods[HolderWatch],
    Asynchronous,
):
    """A client for one event loop at a time. It connects on first use, also in a forked child.

    `url` defaults to $NXLOCK_URL, else $REDIS_URL; a list of URLs is a quorum.
    """

    _lock_type = Lock
    _once_lock_type = OnceLock
    _context_type = LockContext
    _watch_type = HolderWatch

    def _reset_connection(self) -> None:
        # A child must not remove the reader: it shares the loop's epoll instance with its parent.
        super()._reset_connection()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._fd = -1
        self._connecting: asyncio.Future[_native.Connection] | None = None
        self._connect_waiter_count = 0
        self._awaited_locks: weakref.WeakSet[Lock] = weakref.WeakSet()

    def __del__(self) -> None:
        loop = getattr(self, "_loop", None)
        if loop and not loop.is_closed():
            # The connection argument keeps the descriptor open until the reader is removed.
            loop.call_soon_threadsafe(
                lambda fd, connection: loop.remove_reader(fd), self._fd, self._connection
            )

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _get_attached_connection(self) -> _native.Connection | None:
        """Registers an open connection with the running loop."""
        loop = asyncio.get_running_loop()
        if loop is self._loop:
            return self._connection
        if not self._connection or self._is_closed:
            return None
        self._detach()
        self._fd = self._connection.get_fd()
        loop.add_reader(self._fd, _dispatch_callbacks, weakref.ref(self))
        self._loop = loop
        return self._connection

    def _detach(self) -> None:
        if loop := self._loop:
            if loop.is_running() and loop is not asyncio.get_running_loop():
                raise RuntimeError(
                    "the client is in use by another event loop: create one per loop"
                )
            if not loop.is_closed():
                loop.remove_reader(self._fd)
            self._loop = None

    async def _get_connection(self) -> _native.Connection:
        """Connects on another thread. Concurrent callers share one attempt."""
        loop = asyncio.get_running_loop()
        while not (connection := self._get_attached_connection()):
            if self._is_closed:
                raise ClosedError("the client is closed")
            attempt = self._connecting
            if not attempt or attempt.done() or attempt.get_loop() is not loop:
                token = _native.CancelToken()
                attempt = self._connecting = loop.run_in_executor(None, self._connect, token)
                attempt.add_done_callback(functools.partial(_end_connect_attempt, token))
            self._connect_waiter_count += 1
            try:
                await asyncio.wait([attempt])
                attempt.result()
            finally:
                self._connect_waiter_count -= 1
                if not self._connect_waiter_count:
                    attempt.cancel()
        return connection

    async def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        connection = self._get_attached_connection() or await self._get_connection()
        future = asyncio.get_running_loop().create_future()
        request = function(future, connection, *arguments)
        try:
            return await future
        except asyncio.CancelledError:
            request.cancel()
            # The result may have arrived just before the task was cancelled.
            has_result = not future.cancelled() and not future.exception()
            if has_result and isinstance(result := future.result(), _native.Handle):
                result.discard()
            raise

    def _call_handle(self, function: Callable[..., Any], *arguments: object) -> Awaitable[None]:
        self._get_attached_connection()
        future = asyncio.get_running_loop().create_future()
        function(future, *arguments)
        return future

    async def _call_blocking[R](self, function: Callable[..., R], *arguments: object) -> R:
        connection = self._get_attached_connection() or await self._get_connection()
        return await asyncio.to_thread(function, connection, *arguments)

    @staticmethod
    async def _resolve(result: Any) -> Any:
        return await result

    @staticmethod
    def _run(coroutine: Coroutine[Any, Any, bytes]) -> Coroutine[Any, Any, bytes]:
        return coroutine

    @staticmethod
    def _wrap_function(
        function: Callable[..., Any], replacement: Callable[..., Coroutine[Any, Any, Any]]
    ) -> Callable[..., Any]:
        _require_coroutine_function(function)
        return functools.wraps(function)(replacement)

    async def _request_ticket(self, name: str, *arguments: Any) -> str:
        connection = self._get_attached_connection() or await self._get_connection()
        future: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        request = _native.acquire_ticket(future, connection, name, *arguments)

        def release_unclaimed_ticket(future: asyncio.Future[str]) -> None:
            if not future.exception():
                with suppress(Error):
                    release = future.get_loop().create_future()
                    release.cancel()  # discards the result
                    _native.release_ticket(release, connection, name, future.result())

        try:
            # Unlike a handle, a ticket has no destructor, so the future must receive it.
            await asyncio.wait([future])
        except asyncio.CancelledError:
            request.cancel()
            future.add_done_callback(release_unclaimed_ticket)
            raise
        return future.result()

    async def connect(self) -> None:
        """Connects now, so that a wrong URL or password raises here and not on first use."""
        await self._get_connection()

    async def close(self) -> None:
        """Ends every wait with ClosedError, and releases every lock."""
        self._detach()
        self._is_closed = True
        for lock in self._awaited_locks:
            lock._wake_waiters()
        loop = asyncio.get_running_loop()
        await asyncio.shield(loop.run_in_executor(None, self._close_connection))

    async def acquire(
        self, name: Names, timeout: Duration | None = None, **options: Unpack[LockOptions]
    ) -> Lock:
        """Acquires one name, or all of several. Raises BusyError after `timeout`."""
        names = name if type(name) is str else convert_names(name)
        native_options = build_options(options) if options else None
        handle = await self._call(_native.acquire, names, convert_timeout(timeout), native_options)
        return Lock(self, handle, names, options)
