"""Derives the blocking and the asyncio form of a method from one `async def`.

In the asyncio classes an @operation is an ordinary coroutine function. In the blocking classes
everything that it awaits blocks instead of suspending, so one step runs it to completion.
"""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, Self, overload


class Blocking:
    """Makes the inherited operations of a subclass blocking methods."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if Blocking in cls.__bases__:
            for name, method in inspect.getmembers(cls, inspect.iscoroutinefunction):
                if not name.startswith("_"):
                    setattr(cls, name, _create_blocking_method(method))


class Asynchronous:
    """Tells a type checker that the operations of a subclass are coroutine functions."""

    __slots__ = ()


class _Operation[**P, R]:
    """The static type of an operation."""

    if TYPE_CHECKING:

        @overload
        def __get__(self, instance: None, owner: type) -> Self: ...
        @overload
        def __get__(self, instance: Blocking, owner: type) -> Callable[P, R]: ...
        @overload
        def __get__(
            self, instance: Asynchronous, owner: type
        ) -> Callable[P, Coroutine[Any, Any, R]]: ...
        def __get__(self, instance: object, owner: type) -> Any: ...


def operation[**P, R](
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> _Operation[P, R]:
    return method  # type: ignore[return-value]


def run_to_completion[R](coroutine: Coroutine[Any, Any, R]) -> R:
    """Returns the result of a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: R = stop.value
        return result
    except RuntimeError as error:
        if error.args == ("coroutine raised StopIteration",) and error.__cause__:
            raise error.__cause__ from None  # from a user's callback
        raise
    raise AssertionError(f"{coroutine!r} suspended in a blocking client")


def _create_blocking_method(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def run_blocking(*args: Any, **kwargs: Any) -> Any:
        return run_to_completion(method(*args, **kwargs))

    # unittest.mock follows __wrapped__, and would then mock this method as a coroutine function.
    del run_blocking.__wrapped__
    vars(run_blocking)["__signature__"] = inspect.signature(method)
    return run_blocking
