"""Converts durations and keyword options to the C library's representation."""

import itertools
import math
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, TypedDict

from . import _native
from ._errors import InvalidError
from ._native import convert_to_ms

type Duration = float | timedelta
type Names = str | Iterable[str]

_MAX_INT = 2**31 - 1


class HoldOptions(TypedDict, total=False):
    """The options of every call that returns a lock."""

    lease: Duration | None
    max_hold: Duration | None
    grace: Duration | None
    renew: bool
    label: str | None
    program: str | None
    heal: bool
    strict_order: bool
    on_lost: Callable[[Any], object] | None


class LockOptions(HoldOptions, total=False):
    """The options of an acquire."""

    min_hold: Duration | None
    retain: Duration | None
    shared: bool
    permits: int | None
    weight: int | None
    reentrant: bool


def convert_optional(duration: Duration | None, parameter: str) -> int:
    """Returns 0, the C library's default, for None, so an explicit 0 is rejected."""
    if duration is None:
        return 0
    if not (milliseconds := convert_to_ms(duration, parameter)):
        raise InvalidError(f"{parameter} must be greater than 0 seconds")
    return milliseconds


def convert_to_seconds(milliseconds: int) -> float:
    return math.inf if milliseconds == _native.FOREVER else milliseconds / 1000


def convert_names(names: Names, parameter: str = "name") -> str | tuple[str, ...]:
    if isinstance(names, str):
        return names
    if isinstance(names, (bytes, bytearray)) or not isinstance(names, Iterable):
        raise TypeError(
            f"{parameter} must be str or an iterable of str, not {type(names).__name__}"
        )
    return tuple(names)


def convert_once_period(window: Duration | None, every: Duration | None) -> tuple[int, bool]:
    """Returns the period, and whether it is a tick."""
    if (window is None) == (every is None):
        raise TypeError("once() requires exactly one of window and every")
    return convert_optional(window, "window") or convert_optional(every, "every"), window is None


# Thread ids and object addresses are reused, so owners get unique numbers.
_owner_ids = itertools.count(1)
_owner_by_task: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
_thread_state = threading.local()


def _get_owner_id() -> int:
    """Identifies the current task, or outside a task the current thread."""
    asyncio = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop() and (task := asyncio.current_task()):
        return _owner_by_task.setdefault(task, next(_owner_ids))
    owner_id: int = vars(_thread_state).setdefault("owner_id", next(_owner_ids))
    return owner_id


def build_options(options: Mapping[str, Any]) -> _native.Options | None:
    if not options:
        return None
    result = _native.Options()
    for key, value in options.items():
        if value is None and key in LockOptions.__optional_keys__:
            continue
        match key:
            case "lease" | "max_hold":
                setattr(result, f"{key}_ms", convert_optional(value, key))
            case "min_hold" | "grace" | "retain":
                setattr(result, f"{key}_ms", convert_to_ms(value, key))
            case "shared" | "heal" | "strict_order":
                setattr(result, key, bool(value))
            case "permits" | "weight":
                if type(value) is not int or not 1 <= value <= _MAX_INT:
                    raise InvalidError(f"{key} must be a positive int, not {value!r}")
                setattr(result, key, value)
            case "renew":
                result.no_renewal = not value
            case "reentrant":
                result.reentrant = bool(value)
                result.owner = _get_owner_id() if value else 0
            case "label":
                result.set_label(value)
            case "program":
                result.set_program(value)
            case "on_lost":
                if not callable(value):
                    raise TypeError(f"on_lost must be callable, not {value!r}")
            case _:
                raise TypeError(f"unknown lock option {key!r}")
    return result
