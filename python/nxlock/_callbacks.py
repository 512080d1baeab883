"""The functions that the extension module calls, on any thread."""

import logging
import weakref
from typing import TYPE_CHECKING, Any
lazy import asyncio

from ._errors import ERROR_BY_STATUS, BusyError, DoneError, Error
from ._options import convert_optional, convert_to_seconds
from ._types import Event, Loss

if TYPE_CHECKING:
    from ._base_client import BaseClient
    from ._base_lock import BaseLock
    from ._watch import BaseWatch

logger = logging.getLogger("nxlock")

clients_by_id: weakref.WeakValueDictionary[int, BaseClient] = weakref.WeakValueDictionary()
watches_by_id: weakref.WeakValueDictionary[int, BaseWatch] = weakref.WeakValueDictionary()
# The locks that have a loss listener. Whichever thread removes an entry notifies its listeners.
locks_by_address: dict[int, weakref.ref[BaseLock]] = {}

_LOG_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)
_EVENT_TYPES = ("acquire", "release", "loss")


def create_error(status: int, message: str, busy_ms: int) -> Error:
    error = ERROR_BY_STATUS.get(status, Error)(message)
    if isinstance(error, (BusyError, DoneError)):
        error.remaining = convert_to_seconds(busy_ms)
    return error


def write_log(level: int, line: str) -> None:
    logger.log(_LOG_LEVELS[level], "%s", line)


def deliver_loss(address: int) -> None:
    if (reference := locks_by_address.pop(address, None)) and (lock := reference()):
        lock._notify_loss()


def deliver_holder(watch_id: int, row: tuple[Any, ...] | None, error: Error | None) -> None:
    if watch := watches_by_id.get(watch_id):
        watch._store_update(row, error)


def deliver_event(
    client_id: int, event_type: int, status: str, loss: int, name: str, wait_us: int, hold_us: int
) -> None:
    if (client := clients_by_id.get(client_id)) and client._on_event:
        hold_time = hold_us / 1e6 if event_type and hold_us >= 0 else None
        reason = Loss(loss) if loss else None
        event = Event(_EVENT_TYPES[event_type], status, reason, name, wait_us / 1e6, hold_time)
        call_listener(client._on_event, event)


def call_listener(listener: Any, argument: object) -> None:
    try:
        listener(argument)
    except Exception:
        logger.exception("callback %r raised an exception", listener)


def get_credentials(client_id: int, url_index: int) -> tuple[str | None, str, int] | None:
    client = clients_by_id.get(client_id)
    if not client or not client._get_credentials:
        return None
    try:
        result = client._get_credentials(url_index)
        return result.user, result.password, convert_optional(result.refresh, "refresh")
    except Exception:
        logger.exception("get_credentials raised an exception")
        return None


def complete_future(future: asyncio.Future[Any], result: Any, error: BaseException | None) -> None:
    """A lock handle that no future receives is released by its destructor."""
    loop = future.get_loop()
    if loop is not asyncio._get_running_loop():  # Closing runs callbacks on another thread.
        if not loop.is_closed():
            loop.call_soon_threadsafe(complete_future, future, result, error)
    elif not future.done():
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)
