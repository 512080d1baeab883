"""Holds a lock of every kind through a fault, and checks that no contender overlaps one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import NamedTuple

from support.library_client import (
    REPLY_TIMEOUT_S,
    WAIT_MS,
    LibraryClient,
    Reply,
    await_reply,
    get_time_us,
)
from support.scenario import Scenario

# The share of its duration that a ticket or marker must last, given the clock drift allowance.
MIN_DURATION_RATIO = 0.98


def acquire_exclusive(client, name, lease_ms):
    return [client.acquire(name, duration_ms=lease_ms)]


def acquire_shared(client, name, lease_ms):
    return [client.acquire(name, duration_ms=lease_ms, text="shared")]


def acquire_all_permits(client, name, lease_ms):
    return [client.acquire(name, duration_ms=lease_ms, text="permits") for _ in range(2)]


def acquire_and_downgrade(client, name, lease_ms):
    lock = client.acquire(name, duration_ms=lease_ms)
    client.call("downgrade", lock=lock)
    return [lock]


def acquire_multi_lock(client, name, lease_ms):
    return [client.acquire(f"{name}-a,{name}-b,{name},{name}-c", duration_ms=lease_ms)]


def hold_ticket(client, name, lease_ms):
    ticket = client.call("ticket_acquire", name, wait_ms=WAIT_MS, duration_ms=lease_ms)
    return [client.call("ticket_hold", name, duration_ms=lease_ms, text=ticket.text)]


def begin_once(client, name, lease_ms):
    return [client.call("once_begin", name, wait_ms=WAIT_MS, duration_ms=lease_ms)]


def begin_refill(client, name, lease_ms):
    return [client.call("cached_get", name, wait_ms=WAIT_MS, duration_ms=lease_ms)]


def acquire_ticket(client, name, duration_ms):
    return client.call("ticket_acquire", name, wait_ms=WAIT_MS, duration_ms=duration_ms)


def commit_once(client, name, duration_ms):
    (lock,) = begin_once(client, name, duration_ms)
    client.call("once_commit", lock=lock)
    return lock


def release_with_min_hold(client, name, duration_ms):
    lock = client.acquire(name, duration_ms=duration_ms, text="min_hold")
    client.call("release", lock=lock)
    return lock


class Kind(NamedTuple):
    acquire: Callable
    contender_command: str = "acquire"
    contender_options: str = ""
    # Record formats and topologies that reject the kind.
    unsupported_on: tuple[str, ...] = ()

    def is_supported(self, scenario: Scenario) -> bool:
        return not {scenario.topology, scenario.record_format} & set(self.unsupported_on)

    def submit_contender(self, client, name, wait_ms, duration_ms) -> Future[Reply]:
        return client.submit(
            self.contender_command,
            name,
            wait_ms=wait_ms,
            duration_ms=duration_ms,
            text=self.contender_options,
        )


RENEWED_KINDS = {
    "exclusive": Kind(acquire_exclusive, contender_options="shared"),
    "shared": Kind(acquire_shared),
    "permits": Kind(acquire_all_permits, "acquire", "permits", ("quorum", "redisson")),
    "downgraded": Kind(acquire_and_downgrade),
    "multi": Kind(acquire_multi_lock),
    "held-ticket": Kind(hold_ticket, "ticket_acquire"),
    "once": Kind(begin_once, "once_begin", unsupported_on=("redisson",)),
    "refill": Kind(begin_refill, "cached_get", unsupported_on=("quorum",)),
}
# No process renews or restores these records.
UNRENEWED_KINDS = {
    "ticket": Kind(acquire_ticket, "ticket_acquire"),
    "marker": Kind(commit_once, "once_begin", unsupported_on=("redisson",)),
    "min-hold": Kind(release_with_min_hold),
}


def select_kinds(kinds: dict[str, Kind], scenario: Scenario) -> dict[str, Kind]:
    return {name: kind for name, kind in kinds.items() if kind.is_supported(scenario)}


def suspend_holder(client: LibraryClient, name: str) -> int:
    """Acquires `name` and suspends the client. Returns the deadline of its hold."""
    deadline_us = client.call("get_deadline", lock=client.acquire(name)).number
    client.process.suspend()
    return deadline_us


def assert_granted_after(contender: LibraryClient, name: str, deadline_us: int) -> None:
    overlap_ms = (deadline_us - contender.acquire(name).time_us) // 1000
    assert overlap_ms <= 0, f"{name}: two holders for {overlap_ms} ms"


class Hold(NamedTuple):
    name: str
    kind: Kind
    locks: list[Reply]


class Holders:
    """Two clients that hold every kind of lock.

    One keeps running, and must keep its locks. The other is suspended before the fault, so it
    restores nothing: its locks must not be granted before the deadlines that it was promised.
    """

    def __init__(self, scenario: Scenario, url: str = "") -> None:
        self._scenario = scenario
        self._lease_ms = scenario.restart_wait_ms
        self._deadlines_us: dict[str, int] = {}
        self._running_client = scenario.open_client(url)
        self._suspended_client = scenario.open_client(url)
        self._running_holds = self._acquire_locks(self._running_client, "running")
        self._suspended_holds = self._acquire_locks(self._suspended_client, "suspended")

    def _acquire_locks(self, client: LibraryClient, name_prefix: str) -> list[Hold]:
        """Acquires concurrently, so that the client may batch the requests."""

        def acquire_lock(kind_name: str) -> Hold:
            name, kind = f"{name_prefix}-{kind_name}", RENEWED_KINDS[kind_name]
            return Hold(name, kind, kind.acquire(client, name, self._lease_ms))

        with ThreadPoolExecutor(len(RENEWED_KINDS)) as pool:
            return list(pool.map(acquire_lock, select_kinds(RENEWED_KINDS, self._scenario)))

    def suspend_client(self, min_restart_wait_ms: int = 0) -> Holders:
        """Call this immediately before the fault.

        Without a holder, a record is protected for the smallest restart_wait of all clients.
        """
        duration_ms = min_restart_wait_ms or self._lease_ms
        client, renewed_holds = self._suspended_client, self._suspended_holds.copy()
        for name, kind in select_kinds(UNRENEWED_KINDS, self._scenario).items():
            self._deadlines_us[name] = get_time_us() + int(duration_ms * 1000 * MIN_DURATION_RATIO)
            lock = kind.acquire(client, name, duration_ms)
            self._suspended_holds.append(Hold(name, kind, [lock]))
        for hold in renewed_holds:
            deadlines = [client.call("get_deadline", lock=lock).number for lock in hold.locks]
            self._deadlines_us[hold.name] = min(deadlines)
        client.process.suspend()
        return self

    def start_contenders(self, *clients: LibraryClient) -> None:
        """Makes each lock the target of one waiting acquire, from `clients` in turn."""
        self._running_contenders, self._suspended_contenders = (
            {
                hold.kind.submit_contender(
                    clients[index % len(clients)], hold.name, WAIT_MS, self._lease_ms
                ): hold
                for index, hold in enumerate(holds)
            }
            for holds in (self._running_holds, self._suspended_holds)
        )

    def _await_grant(self, future: Future[Reply], hold: Hold) -> Reply:
        grant = await_reply(future)
        fence = max(lock.number for lock in hold.locks)
        assert grant.number > fence, f"{hold.name}: fence {grant.number} follows {fence}"
        return grant

    def assert_deadlines_respected(self) -> None:
        for future, hold in self._suspended_contenders.items():
            grant = self._await_grant(future, hold)
            overlap_ms = (self._deadlines_us[hold.name] - grant.time_us) // 1000
            assert overlap_ms <= 0, f"{hold.name}: two holders for {overlap_ms} ms"

    def assert_running_locks_kept(self) -> None:
        """Releases the locks, which the contenders must then be granted."""
        for future, hold in self._running_contenders.items():
            assert not future.done(), f"{hold.name} is held, but got {future.result()}"
            for lock in hold.locks:
                self._running_client.assert_held(lock)
        for hold in self._running_holds:
            for lock in hold.locks:
                self._running_client.call("release", lock=lock)
        for future, hold in self._running_contenders.items():
            self._await_grant(future, hold)

    def assert_running_locks_lost_first(self) -> None:
        """For faults after which the running client cannot reach the new primary."""
        for future in as_completed(self._running_contenders, REPLY_TIMEOUT_S):
            hold = self._running_contenders[future]
            self._await_grant(future, hold)
            replies = [self._running_client.try_call("get_deadline", lock=x) for x in hold.locks]
            assert any(reply.status == "lost" for reply in replies), f"{hold.name}: two holders"

    def assert_exclusion(self, *contenders: LibraryClient) -> None:
        """Call this immediately after the fault. By default a new client contends."""
        if not contenders:
            contenders = (self._scenario.start_client(),)
            contenders[0].call("open")
        self.start_contenders(*contenders)
        self.assert_deadlines_respected()
        self.assert_running_locks_kept()
