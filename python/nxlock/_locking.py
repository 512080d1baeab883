"""The client methods for locks and tickets."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Unpack

from . import _native
from ._base_client import BaseClient
from ._errors import BusyError
from ._native import convert_timeout, convert_to_ms
from ._operation import operation
from ._options import Duration, HoldOptions, LockOptions, Names, build_options, convert_optional
from ._types import Ticket


class LockingMethods[L, Context](BaseClient):
    _lock_type: Callable[..., L]
    _context_type: Callable[..., Context]

    @abstractmethod
    def acquire(
        self, name: Names, timeout: Duration | None = None, **options: Unpack[LockOptions]
    ) -> Any:
        """Each client implements this directly, since it is the hot path."""

    async def _request_ticket(self, name: str, *arguments: Any) -> str:
        ticket_id: str = await self._call(_native.acquire_ticket, name, *arguments)
        return ticket_id

    @operation
    async def await_releases(self, timeout: Duration) -> None:
        """Waits for the releases and commits that are being retried in the background."""
        wait_ms = convert_to_ms(timeout, "timeout")
        await self._call_blocking(_native.Connection.await_releases, wait_ms)

    @operation
    async def try_acquire(self, name: Names, **options: Unpack[LockOptions]) -> L | None:
        """Returns None if the lock is busy."""
        try:
            lock: L = await self._resolve(self.acquire(name, 0, **options))
        except BusyError:
            return None
        return lock

    def lock(
        self,
        name: Names | Callable[..., Names],
        timeout: Duration | None = None,
        **options: Unpack[LockOptions],
    ) -> Context:
        """acquire() as a context manager or decorator. Raises LostError on exit after a loss."""
        return self._context_type(name, functools.partial(self.acquire, timeout=timeout, **options))

    @operation
    async def acquire_ticket(
        self,
        name: str,
        timeout: Duration | None = None,
        *,
        lease: Duration,
        label: str | None = None,
        heal: bool = False,
    ) -> Ticket:
        """Acquires `name` for `lease`, with no renewal. The hold outlives this process."""
        wait_ms, lease_ms = convert_timeout(timeout), convert_optional(lease, "lease")
        options = build_options({"label": label, "heal": heal})
        return Ticket(name, await self._request_ticket(name, wait_ms, lease_ms, options))

    @operation
    async def extend_ticket(self, ticket: Ticket, lease: Duration) -> None:
        """Makes the ticket last at least `lease` from now."""
        await self._call(
            _native.extend_ticket, ticket.name, ticket.id, convert_optional(lease, "lease")
        )

    @operation
    async def release_ticket(self, ticket: Ticket) -> None:
        """Raises LostError if the ticket does not hold its name."""
        await self._call(_native.release_ticket, ticket.name, ticket.id)

    @operation
    async def hold_ticket(self, ticket: Ticket, **options: Unpack[HoldOptions]) -> L:
        """Renews and monitors the ticket until the lock is released, which leaves it held."""
        handle = await self._call(
            _native.hold_ticket, ticket.name, ticket.id, build_options(options)
        )
        return self._lock_type(self, handle, ticket.name, options)
