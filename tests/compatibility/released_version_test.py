"""The released version and this one share a deployment, as they do during a rolling upgrade.

scripts/check-compatibility runs it. $RELEASED_LIBRARY_DRIVER is library_driver.c, built against the
released version. The user "app" has the ACL rules that the released version documents.
"""

import contextlib
import os

from support.deployments import wait_for_setup
from support.library_client import WAIT_MS, await_reply
from support.scenario import enqueue_waiter, run_in, run_scenarios

LONG_DURATION_MS = 600_000
PROGRAMS = {
    "released": os.environ["RELEASED_LIBRARY_DRIVER"],
    "current": os.environ["LIBRARY_DRIVER"],
}
FIRST_VERSIONS = list(PROGRAMS)


def open_clients(scenario, first_version):
    """Returns a client of `first_version`, and one of the other version."""
    versions = sorted(PROGRAMS, key=lambda version: version != first_version)
    return [scenario.open_client(program=PROGRAMS[version]) for version in versions]


def check_exclusive_locks(first, second):
    lock = first.acquire("job,other")
    for name in ("job", "other"):
        second.call("acquire", name, expected="busy")
    assert second.call("inspect", "job").text == "exclusive"
    first.call("release", lock=lock)
    next_lock = second.call("acquire", "job")
    assert next_lock.number > lock.number
    second.call("release", lock=next_lock)


def check_listing(first, second):
    """A key that belongs to no name must not be listed."""
    lock = first.acquire("job,other")
    assert second.call("list").number == 2
    first.call("release", lock=lock)


def check_readers(first, second):
    readers = [(client, client.acquire("book", text="shared")) for client in (first, second)]
    for client, lock in readers:
        for writer in (first, second):
            writer.call("acquire", "book", expected="busy")
        client.call("release", lock=lock)
    writer_lock = first.call("acquire", "book")
    second.call("acquire", "book", text="shared", expected="busy")
    first.call("downgrade", lock=writer_lock)
    second.call("acquire", "book", text="shared")


def check_permits(first, second):
    lock = first.acquire("pool", text="permits")
    second.acquire("pool", text="permits")
    for client in (first, second):
        client.call("acquire", "pool", text="permits", expected="busy")
    first.call("release", lock=lock)
    second.call("acquire", "pool", text="permits")


def check_tickets(first, second):
    ticket = first.call("ticket_acquire", "deploy", duration_ms=1000)
    second.call("ticket_extend", "deploy", text=ticket.text, duration_ms=LONG_DURATION_MS)
    first.call("acquire", "deploy", wait_ms=1200, expected="busy")
    second.call("release", lock=second.call("ticket_hold", "deploy", text=ticket.text))
    second.call("ticket_release", "deploy", text=ticket.text)
    first.acquire("deploy")


def check_break_now(first, second):
    first.call("ticket_acquire", "abandoned", duration_ms=LONG_DURATION_MS)
    second.call("break", "abandoned", text="now")
    first.acquire("abandoned")


def check_break(first, second):
    ticket = first.call("ticket_acquire", "stuck", duration_ms=LONG_DURATION_MS)
    second.call("break", "stuck")
    first.call("ticket_extend", "stuck", text=ticket.text, duration_ms=1000, expected="lost")


def check_markers(first, second):
    lock = first.call("once_begin", "invoice", duration_ms=LONG_DURATION_MS)
    second.call("once_begin", "invoice", duration_ms=LONG_DURATION_MS, expected="busy")
    first.call("once_commit", lock=lock)
    second.call("once_begin", "invoice", duration_ms=LONG_DURATION_MS, expected="done")


def check_cached_values(first, second):
    lock = first.call("cached_get", "page")
    second.call("cached_get", "page", expected="busy")
    reader = second.submit("cached_get", "page", wait_ms=WAIT_MS)
    first.call("cached_put", lock=lock, text="content", duration_ms=LONG_DURATION_MS)
    assert await_reply(reader).text == "content"
    second.call("cached_invalidate", "page")
    assert first.call("cached_get", "page", wait_ms=WAIT_MS).text == ""


def check_fenced_writes(first, second):
    old_lock = first.acquire("account")
    second.call("break", "account", text="now")
    second.call("fenced_set", "data:balance", lock=second.acquire("account"), text="newer")
    first.call("fenced_set", "data:balance", lock=old_lock, text="older", expected="lost")


def check_queue_order_and_handoffs(first, second):
    """Each waiter is handed the lock by the other version."""
    holder, lock = first, first.acquire("queue")
    clients = [second, first, second, first]
    waiters = [enqueue_waiter(client, "queue", text="strict_order") for client in clients]
    for index, client in enumerate(clients):
        assert not any(waiter.done() for waiter in waiters[index:])
        holder.call("release", lock=lock)
        next_lock = await_reply(waiters[index])
        assert next_lock.number > lock.number
        holder, lock = client, next_lock
    second.call("acquire", "queue", wait_ms=1500, expected="busy")
    holder.call("release", lock=lock)


@run_in(
    "single",
    "sentinel",
    "cluster",
    "quorum",
    first_version=FIRST_VERSIONS,
    policy=["noeviction", "volatile-lru"],
)
def test_shared_names(scenario, first_version, policy):
    scenario.set_eviction_policy(policy)
    checks = [check_listing] * (scenario.user == "default")
    checks += [check_exclusive_locks, check_readers, check_break]
    # Without INFO, a long ticket that the released version ends cannot be told from an evicted one.
    can_end_tickets = first_version == "released" or scenario.user == "default"
    checks += [check_tickets] * can_end_tickets
    # On a quorum the released `break --now` only deletes the record, exactly as eviction does.
    has_holder_index = policy != "noeviction" or scenario.user == "app"
    is_indexed_quorum = scenario.topology == "quorum" and has_holder_index
    if can_end_tickets and not (is_indexed_quorum and first_version == "current"):
        checks += [check_break_now]
    if scenario.topology != "quorum":
        checks += [check_queue_order_and_handoffs, check_cached_values, check_fenced_writes]
    if scenario.record_format == "string":
        checks += [check_markers] + [check_permits] * (scenario.topology != "quorum")
    clients = open_clients(scenario, first_version)
    for check in checks:
        check(*clients)


@run_in("single", "cluster", "quorum")
def test_released_version_frees_ticket_on_evicting_server(scenario):
    """The released version does not remove the ticket's entry in the holder index."""
    scenario.set_eviction_policy("volatile-lru")
    current, released = open_clients(scenario, "current")
    for has_evicted in (False, True):
        if has_evicted:
            scenario.evict_keys()
        name = f"deploy-{has_evicted}"
        ticket = current.call("ticket_acquire", name, duration_ms=LONG_DURATION_MS)
        released.call("ticket_release", name, text=ticket.text)
        if scenario.user == "app":
            # Without INFO the policy may be allkeys-*, so only this version can end the ticket.
            current.call("acquire", name, expected="busy")
            current.call("ticket_release", name, text=ticket.text)
        current.acquire(name)


@run_in("single")
def test_released_version_respects_weight(scenario):
    """A weighted hold takes all permits, also after a wait behind the released version."""
    if scenario.record_format != "string":
        return
    current, released = open_clients(scenario, "current")
    released_locks = [released.acquire("pool", text="permits") for _ in range(2)]
    weighted_waiter = enqueue_waiter(current, "pool", text="permits,weight")
    released.call("release", lock=released_locks[0])
    with contextlib.suppress(TimeoutError):
        weighted_waiter.result(timeout=1.2)  # includes one retry of its acquire
    assert not weighted_waiter.done()
    released.call("release", lock=released_locks[1])
    weighted_lock = await_reply(weighted_waiter)
    released.call("acquire", "pool", text="permits", expected="busy")
    waiters = [enqueue_waiter(released, "pool", text="permits") for _ in range(2)]
    current.call("release", lock=weighted_lock)
    for waiter in waiters:
        await_reply(waiter)


@run_in("single", "sentinel", formats=["string"])
def test_group_shares_queue_with_released_version(scenario):
    """The released version grants one name of a waiting group, and keeps its entry until then."""
    current, released = open_clients(scenario, "current")
    for _ in range(3):  # Names share a script only after a few multi-locks.
        current.call("release", lock=current.acquire("x,y,z"))
    for holder in (released, current):
        first_lock, second_lock = released.acquire("a"), holder.acquire("b")
        group = current.submit("acquire", "a,b", wait_ms=WAIT_MS)
        wait_for_setup(lambda: released.call("inspect", "a").number == 1, "a queue entry for a")
        released.call("release", lock=first_lock)
        wait_for_setup(lambda: released.call("inspect", "b").number == 1, "a queue entry for b")
        later_waiter = enqueue_waiter(released, "b")
        assert not group.done()
        holder.call("release", lock=second_lock)
        group_lock = await_reply(group)
        released.call("acquire", "a", expected="busy")
        assert not later_waiter.done()
        current.call("release", lock=group_lock)
        released.call("release", lock=await_reply(later_waiter))


@run_in("single", "sentinel", formats=["string"])
def test_group_is_handed_off_ahead_of_released_version(scenario):
    current, released = open_clients(scenario, "current")
    holder = scenario.open_client()
    for _ in range(3):
        current.call("release", lock=current.acquire("x,y,z"))
    lock = holder.acquire("b")
    group = current.submit("acquire", "a,b", wait_ms=WAIT_MS)
    wait_for_setup(lambda: released.call("inspect", "b").number == 1, "a queue entry for b")
    later_waiter = enqueue_waiter(released, "b")
    holder.call("release", lock=lock)
    released.call("acquire", "a", expected="busy")
    current.call("release", lock=await_reply(group))
    await_reply(later_waiter)


@run_in("single", "cluster")
def test_released_version_waits_for_retained_lock(scenario):
    """The released version sends no recall, so a renewal must detect its waiter."""
    if scenario.record_format != "string":
        return
    current, released = open_clients(scenario, "current")
    retained = {"text": "retain", "duration_ms": LONG_DURATION_MS}
    for _ in range(2):  # The released version grants the second retained record.
        for _ in range(300):
            lock = current.acquire("job", **retained)
            current.call("release", lock=lock)
        released.call("acquire", "job", expected="busy")
        assert released.call("inspect", "job").text == "exclusive"
        released_lock = released.acquire("job")
        assert released_lock.number > lock.number
        waiter = enqueue_waiter(current, "job", **retained)
        released.call("release", lock=released_lock)
        current.call("release", lock=await_reply(waiter))


@run_in("single", first_version=FIRST_VERSIONS)
def test_holder_keeps_lock_through_restart(scenario, first_version):
    holder, contender = open_clients(scenario, first_version)
    lock = holder.acquire("job")
    scenario.servers[0].process.kill()
    scenario.servers[0].start()
    waiter = contender.submit("acquire", "job", wait_ms=WAIT_MS)
    contender.acquire("end-of-restart-delay")
    assert not waiter.done()
    holder.call("release", lock=lock)
    await_reply(waiter)


if __name__ == "__main__":
    run_scenarios()
