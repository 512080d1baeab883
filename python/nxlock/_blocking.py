"""The blocking client."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Protocol, Self, Unpack

from . import _native
from ._base_context import BaseContext
from ._base_lock import BaseLock, log_unconfirmed_release, report_loss
from ._callbacks import call_listener
from ._errors import LostError, UnavailableError
from ._inspection import InspectionMethods
from ._locking import LockingMethods
from ._native import convert_timeout
from ._operation import Blocking, run_to_completion
from ._options import Duration, LockOptions, Names, build_options, convert_names
from ._recipes import RecipeMethods
from ._types import Credentials, Event
from ._watch import HolderWatch


class Lock(BaseLock, Blocking):
    """A held lock. It renews itself until it is released. Any thread may use it."""

    __slots__ = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._exit_block(error)

    def _exit_block(self, error: BaseException | None) -> None:
        if not self._handle.is_released:
            try:
                self._finish_block(error)
            except LostError as loss:
                report_loss(loss, error)

    def _finish_block(self, error: BaseException | None) -> None:
        self.release()

    def _notify_loss(self) -> None:
        if listener := self._take_listener():
            call_listener(listener, self)

    def _end_hold(self, function: Callable[..., object]) -> None:
        if self._is_watched:
            self._unwatch_loss()
        try:
            function(None, self._handle)
        except UnavailableError as error:
            log_unconfirmed_release(error)

    def release(self) -> None:
        """Raises LostError if the hold had already ended."""
        self._end_hold(_native.release)


class OnceLock(Lock):
    """The lock of a `once`. A block commits it unless it raises; release() aborts."""

    __slots__ = ()

    def _finish_block(self, error: BaseException | None) -> None:
        if error is None:
            self.commit()
        else:
            self.release()

    def commit(self) -> None:
        """Marks the work as done, and releases the lock."""
        self._end_hold(_native.commit_once)


def _require_plain_function(function: Callable[..., object]) -> None:
    if (
        inspect.iscoroutinefunction(function)
        or inspect.isgeneratorfunction(function)
        or inspect.isasyncgenfunction(function)
    ):
        raise TypeError(
            f"the body of {function!r} would run after the release; "
            "use a with block, or nxlock.asyncio.Client for a coroutine function"
        )


class LockContext[L: Lock](BaseContext):
    """Holds a lock during a `with` block or, as a decorator, during each call."""

    __slots__ = ()

    def __enter__(self) -> L:
        self._mark_entered()
        try:
            lock: L = self._acquire(self._name)
        except BaseException:
            self._is_entered = False
            raise
        self._lock = lock
        return lock

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._take_lock()._exit_block(error)

    def __call__[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        _require_plain_function(function)

        @functools.wraps(function)
        def call_with_lock(*args: P.args, **kwargs: P.kwargs) -> R:
            with self._acquire_for_call(args, kwargs):
                return function(*args, **kwargs)

        return call_with_lock


class _CacheDecorator(Protocol):
    def __call__[**P, R](self, function: Callable[P, R], /) -> Callable[P, R]: ...


class Client(
    LockingMethods[Lock, LockContext[Lock]],
    RecipeMethods[OnceLock, LockContext[OnceLock], Callable[[], bytes], bytes, _CacheDecorator],
    InspectionMethods[HolderWatch],
    Blocking,
):
    """A thread-safe client. It connects at once, and again on first use in a forked child.

    `url` defaults to $NXLOCK_URL, else $REDIS_URL; a list of URLs is a quorum.
    """

    _lock_type = Lock
    _once_lock_type = OnceLock
    _context_type = LockContext
    _watch_type = HolderWatch

    def __init__(
        self,
        url: str | Iterable[str] | None = None,
        *,
        on_event: Callable[[Event], object] | None = None,
        get_credentials: Callable[[int], Credentials] | None = None,
    ) -> None:
        super().__init__(url, on_event=on_event, get_credentials=get_credentials)
        self._connect(_native.CancelToken())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def _get_connection(self) -> _native.Connection:
        return self._connection or self._connect(_native.CancelToken())

    async def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        return function(None, await self._get_connection(), *arguments)

    async def _call_blocking[R](self, function: Callable[..., R], *arguments: object) -> R:
        return function(await self._get_connection(), *arguments)

    async def _call_handle(self, function: Callable[..., Any], *arguments: object) -> None:
        function(None, *arguments)

    @staticmethod
    async def _resolve(result: Any) -> Any:
        return result

    @staticmethod
    def _run(coroutine: Coroutine[Any, Any, bytes]) -> bytes:
        return run_to_completion(coroutine)

    @staticmethod
    def _wrap_function(
        function: Callable[..., Any], replacement: Callable[..., Coroutine[Any, Any, Any]]
    ) -> Callable[..., Any]:
        _require_plain_function(function)

        @functools.wraps(function)
        def run_replacement(*args: Any, **kwargs: Any) -> Any:
            return run_to_completion(replacement(*args, **kwargs))

        return run_replacement

    def close(self) -> None:
        """Ends every wait with ClosedError, and releases every lock."""
        self._close_connection()

    def acquire(
        self, name: Names, timeout: Duration | None = None, **options: Unpack[LockOptions]
    ) -> Lock:
        """Acquires one name, or all of several. Raises BusyError after `timeout`."""
        names = name if type(name) is str else convert_names(name)
        native_options = build_options(options) if options else None
        connection = self._connection or self._connect(_native.CancelToken())
        handle = _native.acquire(None, connection, names, convert_timeout(timeout), native_options)
        return Lock(self, handle, names, options)
