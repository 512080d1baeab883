"""The state of the context managers and decorators that lock() and once() return."""

from collections.abc import Callable
from typing import Any

from ._options import Names


class BaseContext:
    """The arguments of an acquire, and the lock while the block runs."""

    __slots__ = ("_acquire", "_is_entered", "_lock", "_name")

    def __init__(self, name: Names | Callable[..., Names], acquire: Callable[[Any], Any]) -> None:
        self._name = name
        self._acquire = acquire
        self._is_entered = False
        self._lock: Any = None

    def _mark_entered(self) -> None:
        if self._is_entered:
            raise RuntimeError("this context manager is in use: create one for each block")
        self._is_entered = True

    def _take_lock(self) -> Any:
        lock, self._lock = self._lock, None
        self._is_entered = False
        return lock

    def _acquire_for_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._acquire(self._name(*args, **kwargs) if callable(self._name) else self._name)
