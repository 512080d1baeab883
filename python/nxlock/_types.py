"""Immutable results. Durations are in seconds."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from typing import Any, Literal, Protocol

from . import _native
from ._options import Duration, convert_to_seconds

type Kind = Literal["free", "exclusive", "shared", "semaphore", "once", "done", "foreign"]


class Loss(Enum):
    """Why a hold ended."""

    UNCONFIRMED = 1  # No renewal succeeded in time.
    TIME_UP = 2  # max_hold, or the fixed lease, is over.
    GONE = 3  # The record is missing, or belongs to another holder.
    BROKEN = 4  # An operator revoked it.
    CLOSED = 5  # The client was closed, the lock released, or the process forked.


class Serializer(Protocol):
    """A module such as json or pickle."""

    def dumps(self, value: Any, /) -> bytes | str: ...
    def loads(self, data: bytes, /) -> Any: ...


@dataclass(frozen=True, slots=True)
class Ticket:
    """An exclusive hold that any process with `name` and `id` can extend or release."""

    name: str
    id: str

    @property
    def fence(self) -> int:
        return _native.get_ticket_fence(self.id)


@dataclass(frozen=True, slots=True)
class Credentials:
    """The result of get_credentials, which runs again after `refresh`, or after a denial."""

    password: str = field(repr=False)
    user: str | None = None
    refresh: Duration | None = None


@dataclass(frozen=True, slots=True)
class Event:
    """A finished acquire, release or loss."""

    type: str  # "acquire", "release" or "loss"
    status: str  # such as "ok" or "busy"
    loss: Loss | None
    name: str
    wait_time: float
    hold_time: float | None


@dataclass(frozen=True, slots=True)
class Counters:
    """Totals since the client connected."""

    acquired: int
    busy: int
    lost: int
    renewals_failed: int
    reconnects: int
    wait_time: float
    unavailable: int
    events_dropped: int


@dataclass(frozen=True, slots=True)
class Participant:
    """A holder or a waiter."""

    owner: str
    kind: Kind
    host: str
    pid: int
    label: str
    program: str
    fence: int
    broken: bool
    weight: int
    age: float
    remaining: float


@dataclass(frozen=True, slots=True)
class State:
    """A lock at one instant. `holders` and `waiters` may be truncated; the counts are not."""

    name: str
    kind: Kind
    permits: int
    used_permits: int
    holder_count: int
    waiter_count: int
    holders: tuple[Participant, ...]
    waiters: tuple[Participant, ...]


@dataclass(frozen=True, slots=True)
class Run:
    """An entry of a name's run history."""

    outcome: Literal["running", "succeeded", "failed", "lost"]
    host: str
    pid: int
    fence: int
    label: str
    program: str
    reason: str
    exit_status: int | None
    started_at: datetime
    duration: float | None


@dataclass(frozen=True, slots=True)
class ServerReport:
    """A primary. What it does not report is None."""

    address: str
    error: str | None  # why it could not be examined
    version: str | None
    round_trip: float | None
    eviction_policy: str | None
    max_memory: int | None  # in bytes; 0 for no limit
    persistence: str | None
    replicas: int | None
    missing_rights: str | None
    acl_line: str | None  # the command that grants missing_rights
    epoch_id: int | None
    epoch_state: str | None
    restart_delay: float | None
    min_restart_wait: float | None
    max_restart_wait: float | None
    verified: str | None
    unverified: str | None


@dataclass(frozen=True, slots=True)
class Guarantee:
    """Whether the deployment provides one guarantee. Unless it holds, `reason` has the remedy."""

    name: str
    statement: str
    verdict: Literal["holds", "not_made", "unknown", "broken"]
    reason: str | None


@dataclass(frozen=True, slots=True)
class Report:
    """A deployment. It is healthy if the test lock worked and no guarantee is broken or unknown."""

    healthy: bool
    topology: Literal["single", "sentinel", "cluster", "quorum"]
    lock_error: str | None
    servers: tuple[ServerReport, ...]
    guarantees: tuple[Guarantee, ...]
    notes: tuple[str, ...]


# Each row is a tuple from the extension module, in the order of the fields.


def build_participant(row: tuple[Any, ...]) -> Participant:
    fields: list[Any] = [*row[:-2], *map(convert_to_seconds, row[-2:])]
    return Participant(*fields)


def build_state(row: tuple[Any, ...]) -> State:
    fields: list[Any] = [*row[:-2], *(tuple(map(build_participant, rows)) for rows in row[-2:])]
    return State(*fields)


def build_run(row: tuple[Any, ...]) -> Run:
    *fields, exit_status, started_at_ms, duration_ms = row
    fields += (
        None if exit_status < 0 else exit_status,
        datetime.fromtimestamp(started_at_ms / 1000, UTC),
        None if duration_ms < 0 else duration_ms / 1000,
    )
    return Run(*fields)


def build_report(row: tuple[Any, ...]) -> Report:
    *fields, servers, guarantees, notes = row
    fields += (
        tuple(ServerReport(*server) for server in servers),
        tuple(Guarantee(*guarantee) for guarantee in guarantees),
        tuple(notes),
    )
    return Report(*fields)
