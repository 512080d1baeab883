"""The extension module. A function that takes `future` blocks and returns its result if that is
None; otherwise it returns a Request, and dispatch_callbacks() completes the future."""

from asyncio import AbstractEventLoop, Future
from collections.abc import Callable
from datetime import timedelta
from typing import Any

type _Future = Future[Any] | None
type _Row = tuple[Any, ...]

VERSION: str
FOREVER: int
MAX_TTL_MS: int

class CancelToken:
    def cancel(self) -> None: ...

class Request:
    def cancel(self) -> None: ...

class Watch:
    def stop(self) -> None: ...

class Connection:
    def close(self) -> None: ...
    def get_counters(self) -> _Row: ...
    def await_releases(self, wait_ms: int, /) -> None: ...
    def get_fd(self) -> int: ...

class Options:
    lease_ms: int
    max_hold_ms: int
    min_hold_ms: int
    grace_ms: int
    retain_ms: int
    permits: int
    weight: int
    shared: bool
    reentrant: bool
    no_renewal: bool
    strict_order: bool
    heal: bool
    owner: int
    def set_label(self, text: str, /) -> None: ...
    def set_program(self, text: str, /) -> None: ...

class Handle:
    @property
    def is_released(self) -> bool: ...
    def discard(self) -> None: ...
    def get_address(self) -> int: ...
    def is_held(self) -> bool: ...
    def get_remaining_ms(self) -> int: ...
    def get_reentry_count(self) -> int: ...
    def get_loss(self) -> int: ...
    def get_fence(self) -> int: ...
    def get_fence_of(self, name: str, /) -> int: ...

def convert_to_ms(duration: float | timedelta, parameter: str, /) -> int: ...
def convert_timeout(timeout: float | timedelta | None, /) -> int: ...
def set_main_thread(thread_id: int, /) -> None: ...
def open_connection(
    urls: str | tuple[str, ...] | None,
    client_id: int,
    has_events: bool,
    has_credentials: bool,
    token: CancelToken,
) -> Connection: ...
def dispatch_callbacks(connection: Connection, loop: AbstractEventLoop, /) -> None: ...
def acquire(
    future: _Future,
    connection: Connection,
    names: str | tuple[str, ...],
    wait_ms: int,
    options: Options | None,
    /,
) -> Any: ...
def finalize_lock(lock: object, /) -> None: ...
def release(future: _Future, handle: Handle, /) -> Any: ...
def downgrade(future: _Future, handle: Handle, /) -> Any: ...
def extend(future: _Future, handle: Handle, lease_ms: int, /) -> Any: ...
def set_label(future: _Future, handle: Handle, label: str | None, /) -> Any: ...
def acquire_ticket(
    future: _Future,
    connection: Connection,
    name: str,
    wait_ms: int,
    lease_ms: int,
    options: Options | None,
    /,
) -> Any: ...
def extend_ticket(
    future: _Future, connection: Connection, name: str, id: str, lease_ms: int, /
) -> Any: ...
def release_ticket(future: _Future, connection: Connection, name: str, id: str, /) -> Any: ...
def hold_ticket(
    future: _Future, connection: Connection, name: str, id: str, options: Options | None, /
) -> Any: ...
def get_ticket_fence(id: str, /) -> int: ...
def begin_once(
    future: _Future,
    connection: Connection,
    name: str,
    period_ms: int,
    is_tick: bool,
    options: Options | None,
    /,
) -> Any: ...
def commit_once(future: _Future, handle: Handle, /) -> Any: ...
def get_cached(
    future: _Future,
    connection: Connection,
    name: str,
    wait_ms: int,
    stale_ms: int,
    options: Options | None,
    /,
) -> Any: ...
def put_cached(
    future: _Future, handle: Handle, value: bytes, ttl_ms: int, stale_ms: int, /
) -> Any: ...
def invalidate_cached(
    future: _Future, connection: Connection, name: str, value: bytes | None, /
) -> Any: ...
def update(
    future: _Future,
    connection: Connection,
    key: str,
    wait_ms: int,
    change: Callable[[bytes | None], tuple[bytes | None, int]],
    /,
) -> Any: ...
def write_fenced(
    future: _Future,
    connection: Connection,
    key: str,
    fence: int,
    value: bytes | None,
    ttl_ms: int,
    retention_ms: int,
    /,
) -> Any: ...
def read_fenced(
    future: _Future, connection: Connection, key: str, fence: int, retention_ms: int, /
) -> Any: ...
def watch_holder(connection: Connection, name: str, watch_id: int, /) -> Watch: ...
def inspect(connection: Connection, name: str, /) -> _Row: ...
def list_locks(connection: Connection, pattern: str | None, /) -> list[_Row]: ...
def break_lock(
    connection: Connection,
    name: str,
    owner: str | None,
    expire_ms: int,
    now: bool,
    reason: str | None,
    /,
) -> _Row: ...
def get_history(connection: Connection, name: str, /) -> list[_Row]: ...
def run_doctor(connection: Connection, /) -> _Row: ...
