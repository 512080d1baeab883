"""Reads the workers' history files (see history.h) and finds violations of the guarantees."""

import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

HEADER = struct.Struct("=2q")
ENTRY = struct.Struct("=3qQqihc?")
EXCLUSIVE, SHARED, PERMIT, DOWNGRADED = b"x", b"s", b"p", b"d"
WRITE_UNKNOWN, WRITE_REJECTED = -1, -2
PER_SERVER_KEY = re.compile(rb"lock:\0\{\w+\}(run|node|epoch:\d+|fence|void:\w+)")
PERMANENT_KEY_PREFIXES = (b"run", b"node", b"epoch:")
NO_TTL = -1


class Hold(NamedTuple):
    """A history_entry of history.h, and the worker that recorded it."""

    requested_us: int
    granted_us: int
    expires_us: int
    fence: int
    written_value: int = 0
    name: int = 0
    permits: int = 0
    mode: bytes = EXCLUSIVE
    lost: bool = False
    worker: str = ""

    def __str__(self) -> str:
        return (
            f"[{self.worker} {self.mode.decode()} fence {self.fence}, "
            f"requested {self.requested_us / 1e6:.6f}, "
            f"held {self.granted_us / 1e6:.6f} to {self.expires_us / 1e6:.6f}]"
        )


class Header(NamedTuple):
    entry_count: int
    heap_bytes: int


def read_header(file: BinaryIO) -> Header:
    return Header(*HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size, b"\0")))


def read_history(path: Path) -> list[Hold]:
    """Tolerates the missing header and the incomplete entries of a killed worker."""
    with path.open("rb") as file:
        entries = ENTRY.iter_unpack(file.read(read_header(file).entry_count * ENTRY.size))
    worker = path.stem
    holds = (Hold(*entry, worker) for entry in entries)
    return [hold for hold in holds if hold.mode != b"\0"]


def _find_overlaps(holds: list[Hold]) -> Iterator[str]:
    active_holds: list[Hold] = []
    for hold in holds:
        if hold.expires_us <= hold.granted_us:
            continue
        active_holds = [other for other in active_holds if other.expires_us > hold.granted_us] + [
            hold
        ]
        all_shared = all(other.mode in (SHARED, DOWNGRADED) for other in active_holds)
        if len(active_holds) > (hold.permits or 1) and not all_shared:
            yield f"overlap on {hold.name}: {' '.join(map(str, active_holds))}"


def _find_non_increasing_fences(holds: list[Hold]) -> Iterator[str]:
    """Hold A must have a lower fence than hold B if B was requested after A was granted, or if they
    conflict and B was valid after A. A downgrade keeps its fence."""
    grants = [hold for hold in holds if hold.mode != DOWNGRADED]
    pairs: set[tuple[Hold, Hold]] = set()

    highest, grant_index = None, 0
    for hold in sorted(grants, key=lambda hold: hold.requested_us):
        while grants[grant_index].granted_us < hold.requested_us:
            if not highest or grants[grant_index].fence > highest.fence:
                highest = grants[grant_index]
            grant_index += 1
        if highest and highest.fence >= hold.fence:
            pairs.add((highest, hold))

    highest = highest_exclusive = None
    for hold in grants:
        if hold.expires_us <= hold.granted_us:
            continue
        predecessor = highest if hold.mode == EXCLUSIVE else highest_exclusive
        if predecessor and predecessor.fence >= hold.fence:
            pairs.add((predecessor, hold))
        if not highest or hold.fence > highest.fence:
            highest = hold
        if hold.mode == EXCLUSIVE:
            highest_exclusive = highest

    for earlier, later in sorted(pairs):
        yield f"non-increasing fence on {later.name}: {earlier} then {later}"


def _find_lost_updates(name: int, holds: list[Hold], counter: int) -> Iterator[str]:
    values = Counter(hold.written_value for hold in holds if hold.written_value > 0)
    unconfirmed_count = sum(hold.written_value == WRITE_UNKNOWN for hold in holds)
    duplicates = [value for value, count in values.items() if count > 1]
    if duplicates or not values.total() <= counter <= values.total() + unconfirmed_count:
        yield (
            f"lost update on {name}: the counter is {counter} after {values.total()} increments "
            f"and {unconfirmed_count} unconfirmed ones; written twice: {duplicates[:5]}"
        )


def find_violations(holds: Iterable[Hold], counters: Mapping[int, int]) -> list[str]:
    holds_by_name = defaultdict(list)
    for hold in sorted(holds, key=lambda hold: hold.granted_us):
        holds_by_name[hold.name].append(hold)
    violations: list[str] = []
    for name, name_holds in holds_by_name.items():
        violations += _find_overlaps(name_holds)
        violations += _find_non_increasing_fences(name_holds)
        violations += _find_lost_updates(name, name_holds, counters.get(name, 0))
    return violations


def is_lock_key(key: bytes, ttl_ms: int) -> bool:
    """Returns true if the key must not exist when there are no holders or waiters.

    The per-server keys are exempt: the epoch records are permanent, and the fence
    counter and the stale request watermarks ("void:") must have a TTL.
    """
    match = PER_SERVER_KEY.fullmatch(key)
    return not match or (ttl_ms == NO_TTL and not match[1].startswith(PERMANENT_KEY_PREFIXES))
