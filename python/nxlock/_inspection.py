"""The client methods that inspect and revoke locks, and examine the deployment."""

from collections.abc import Callable

from . import _native
from ._base_client import BaseClient
from ._operation import operation
from ._options import Duration, convert_optional
from ._types import Report, Run, State, build_report, build_run, build_state


class InspectionMethods[Watch](BaseClient):
    _watch_type: Callable[..., Watch]

    @operation
    async def inspect(self, name: str) -> State:
        """Returns the holders and waiters of `name`."""
        return build_state(await self._call_blocking(_native.inspect, name))

    @operation
    async def watch_holder(self, name: str) -> Watch:
        """Observes the holder of `name` without polling, for example to find a leader."""
        return self._watch_type(self, await self._get_connection(), name)

    @operation
    async def list_locks(self, pattern: str | None = None) -> list[State]:
        """Returns the held locks whose names match `pattern`, a Redis glob."""
        return [build_state(row) for row in await self._call_blocking(_native.list_locks, pattern)]

    @operation
    async def break_lock(
        self,
        name: str,
        *,
        owner: str | None = None,
        expire: Duration | None = None,
        now: bool = False,
        reason: str | None = None,
    ) -> State:
        """Revokes the holds on `name`, like `nxlock break`, and returns them."""
        arguments = name, owner, convert_optional(expire, "expire"), bool(now), reason
        return build_state(await self._call_blocking(_native.break_lock, *arguments))

    @operation
    async def get_history(self, name: str) -> list[Run]:
        """Returns the recorded runs of `name`, newest first."""
        return [build_run(row) for row in await self._call_blocking(_native.get_history, name)]

    @operation
    async def run_doctor(self) -> Report:
        """Examines every primary and acquires a test lock, like `nxlock doctor`."""
        return build_report(await self._call_blocking(_native.run_doctor))
