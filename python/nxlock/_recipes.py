"""The client methods for once, cached values, compare-and-set and fenced keys."""

import json
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Unpack, overload

from . import _native
from ._base_client import BaseClient
from ._callbacks import logger
from ._errors import Error, InvalidError
from ._native import convert_timeout, convert_to_ms
from ._operation import operation
from ._options import Duration, HoldOptions, build_options, convert_once_period, convert_optional
from ._types import Serializer

type NameTemplate = str | Callable[..., str]


def _resolve_cache_name(name: NameTemplate, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    if callable(name):
        return name(*args, **kwargs)
    if args or kwargs:
        raise TypeError(
            f"all arguments would share the cached value {name!r}: "
            "pass cached() a function that builds the name from them"
        )
    return name


def _require_bytes(value: object, source: str) -> bytes:
    if not isinstance(value, bytes):
        raise TypeError(f"{source} must be bytes, not {type(value).__name__}")
    return value


def _convert_cache_durations(
    timeout: Duration | None, ttl: Duration, stale: Duration | None
) -> tuple[int, int, int]:
    """Validates `ttl` here, since the C library would do so only after the loader has run."""
    if not 0 < (ttl_ms := convert_to_ms(ttl, "ttl")) <= _native.MAX_TTL_MS:
        raise InvalidError(f"ttl must be from 1 ms to 30 days, not {ttl}")
    return convert_timeout(timeout), ttl_ms, convert_to_ms(stale or 0, "stale")


def _log_stale_fallback(name: str, error: Exception) -> None:
    logger.warning("the loader of %r failed; returning the stale value", name, exc_info=error)


def _convert_fence_arguments(fence: int, retention: Duration | None) -> tuple[int, int]:
    if type(fence) is not int or not 0 < fence < 2**64:
        raise InvalidError(f"fence must be a positive 64-bit int, not {fence!r}")
    return fence, convert_optional(retention, "retention")


class RecipeMethods[L, Context, Loader, CachedValue, CacheDecorator](BaseClient):
    _once_lock_type: Callable[..., L]

    @staticmethod
    @abstractmethod
    def _run(coroutine: Coroutine[Any, Any, bytes]) -> CachedValue:
        """Runs `coroutine` in the blocking client, and returns it in the asyncio client."""

    @staticmethod
    @abstractmethod
    def _wrap_function(
        function: Callable[..., Any], replacement: Callable[..., Coroutine[Any, Any, Any]]
    ) -> Callable[..., Any]:
        """Returns a function like `function` that runs `replacement`."""

    @operation
    async def begin_once(
        self,
        name: str,
        *,
        window: Duration | None = None,
        every: Duration | None = None,
        **options: Unpack[HoldOptions],
    ) -> L:
        """Raises DoneError if the work was committed within `window`, or in this tick of `every`,
        and BusyError if it is in progress."""
        period = convert_once_period(window, every)
        handle = await self._call(_native.begin_once, name, *period, build_options(options))
        return self._once_lock_type(self, handle, name, options)

    def once(
        self,
        name: NameTemplate,
        *,
        window: Duration | None = None,
        every: Duration | None = None,
        **options: Unpack[HoldOptions],
    ) -> Context:
        """begin_once() as a context manager or decorator, which commits unless the body raises."""
        convert_once_period(window, every)
        client: Any = self  # The static type of an operation depends on the subclass.
        context: Context = self._context_type(
            name, lambda name: client.begin_once(name, window=window, every=every, **options)
        )
        return context

    @overload
    def cached(
        self,
        name: str,
        loader: Loader,
        *,
        ttl: Duration,
        stale: Duration | None = None,
        timeout: Duration | None = None,
        **options: Unpack[HoldOptions],
    ) -> CachedValue: ...

    @overload
    def cached(
        self,
        name: NameTemplate,
        *,
        ttl: Duration,
        stale: Duration | None = None,
        timeout: Duration | None = None,
        serializer: Serializer = ...,
        **options: Unpack[HoldOptions],
    ) -> CacheDecorator: ...

    def cached(
        self,
        name: Any,
        loader: Any = None,
        *,
        ttl: Duration,
        stale: Duration | None = None,
        timeout: Duration | None = None,
        serializer: Serializer = json,
        **options: Unpack[HoldOptions],
    ) -> Any:
        """Returns the value of `name`; on a miss, one caller across all hosts runs its `loader`.

        Without `loader`, returns a decorator that stores results with `serializer`.
        """
        durations = _convert_cache_durations(timeout, ttl, stale)
        if loader is not None:
            return self._run(
                self._load_cached(name, lambda: self._resolve(loader()), *durations, options)
            )

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            async def call_cached(*args: Any, **kwargs: Any) -> Any:
                async def load_value() -> bytes:
                    data = serializer.dumps(await self._resolve(function(*args, **kwargs)))
                    return data.encode() if isinstance(data, str) else data

                key = _resolve_cache_name(name, args, kwargs)
                return serializer.loads(
                    await self._load_cached(key, load_value, *durations, options)
                )

            return self._wrap_function(function, call_cached)

        return decorate

    async def _load_cached(
        self,
        name: str,
        loader: Callable[[], Awaitable[object]],
        wait_ms: int,
        ttl_ms: int,
        stale_ms: int,
        options: HoldOptions,
    ) -> bytes:
        result = await self._call(
            _native.get_cached, name, wait_ms, stale_ms, build_options(options)
        )
        if isinstance(result, bytes):
            return result
        lock = self._lock_type(self, result, name, options)
        try:
            value = _require_bytes(await loader(), "the loader's result")
        except BaseException as error:
            await self._resolve(lock._exit_block(error))
            if stale_ms and isinstance(error, Exception):
                with suppress(Error):
                    stale_value = await self._call(_native.get_cached, name, 0, stale_ms, None)
                    if isinstance(stale_value, bytes):
                        _log_stale_fallback(name, error)
                        return stale_value
                    stale_value.discard()
            raise
        lock._unwatch_loss()
        await self._call_handle(_native.put_cached, result, value, ttl_ms, stale_ms)
        return value

    @operation
    async def invalidate(self, name: str, value: bytes | None = None) -> None:
        """Drops the cached value; with `value`, only if it is equal."""
        await self._call(_native.invalidate_cached, name, value)

    @operation
    async def update(
        self,
        key: str,
        change: Callable[[bytes | None], bytes | None],
        *,
        timeout: Duration = 5,
        ttl: Duration | None = None,
    ) -> None:
        """Replaces the value of `key` with change(value) by compare-and-set. None is no key."""
        wait_ms, ttl_ms = convert_timeout(timeout), convert_optional(ttl, "ttl")
        await self._call(_native.update, key, wait_ms, lambda old: (change(old), ttl_ms))

    @operation
    async def fenced_set(
        self,
        key: str,
        fence: int,
        value: bytes,
        *,
        ttl: Duration | None = None,
        retention: Duration | None = None,
    ) -> None:
        """Sets `key`. Raises LostError if a higher fence has used it."""
        fence, retention_ms = _convert_fence_arguments(fence, retention)
        value, ttl_ms = _require_bytes(value, "value"), convert_optional(ttl, "ttl")
        await self._call(_native.write_fenced, key, fence, value, ttl_ms, retention_ms)

    @operation
    async def fenced_delete(
        self, key: str, fence: int, *, retention: Duration | None = None
    ) -> None:
        """Deletes `key`. Raises LostError if a higher fence has used it."""
        fence, retention_ms = _convert_fence_arguments(fence, retention)
        await self._call(_native.write_fenced, key, fence, None, 0, retention_ms)

    @operation
    async def fenced_get(
        self, key: str, fence: int, *, retention: Duration | None = None
    ) -> bytes | None:
        """Reads `key`, and rejects lower fences from then on."""
        arguments = _convert_fence_arguments(fence, retention)
        value: bytes | None = await self._call(_native.read_fenced, key, *arguments)
        return value
