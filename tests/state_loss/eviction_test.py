"""A server evicts the records of held locks."""

import re

from holders import (
    UNRENEWED_KINDS,
    Holders,
    acquire_ticket,
    assert_granted_after,
    commit_once,
    select_kinds,
    suspend_holder,
)
from support.deployments import wait_for_setup
from support.scenario import run_in, run_scenarios

LONG_DURATION_MS = 600_000


def check_exclusion_under_eviction(scenario, policy):
    scenario.set_eviction_policy(policy)
    contender = scenario.open_client()
    holders = Holders(scenario).suspend_client()
    scenario.evict_keys()
    holders.assert_exclusion(contender)


@run_in("single", "sentinel", "cluster", "quorum", "sharded")
def test_volatile_lru(scenario):
    check_exclusion_under_eviction(scenario, "volatile-lru")


@run_in("single", formats=["string"])
def test_volatile_ttl(scenario):
    check_exclusion_under_eviction(scenario, "volatile-ttl")


@run_in("single", "quorum")
def test_allkeys_lru(scenario):
    check_exclusion_under_eviction(scenario, "allkeys-lru")


@run_in("single", formats=["string"])
def test_allkeys_lru_evicts_records_but_not_the_epoch(scenario):
    """DEL selects the victims, which the server's sampling would choose at random."""
    (server,) = scenario.servers
    scenario.set_eviction_policy("allkeys-lru")
    contender = scenario.open_client()
    holders = Holders(scenario).suspend_client()
    server.execute("DEL", *(key for key in server.execute("KEYS", "*") if b"epoch" not in key))
    holders.assert_exclusion(contender)


@run_in("single", "cluster", users=["default"])
def test_policy_changes_during_hold(scenario):
    contender = scenario.open_client()
    holders = Holders(scenario)
    scenario.set_eviction_policy("volatile-lru")
    scenario.sleep(1)  # Every hold is renewed within restart_wait.
    holders.suspend_client()
    scenario.evict_keys()
    holders.assert_exclusion(contender)


@run_in("single", "cluster", "quorum")
def test_unrenewed_records_outlast_restart_wait(scenario):
    scenario.set_eviction_policy("volatile-lru")
    holder, contender = scenario.open_client(), scenario.open_client()
    kinds = select_kinds(UNRENEWED_KINDS, scenario)
    for name, kind in kinds.items():
        kind.acquire(holder, name, LONG_DURATION_MS)
    for _ in range(2):
        scenario.evict_keys()
        scenario.sleep(0.6)
        for name, kind in kinds.items():
            reply = kind.submit_contender(contender, name, 0, LONG_DURATION_MS).result()
            reply.expect("done" if name == "marker" else "busy")


@run_in("single", "cluster", "quorum")
def test_evicted_ticket_can_be_extended_released_and_broken(scenario):
    scenario.set_eviction_policy("volatile-lru")
    client = scenario.open_client()
    ticket = acquire_ticket(client, "deploy", 1000)
    scenario.evict_keys()
    client.call("ticket_extend", "deploy", text=ticket.text, duration_ms=LONG_DURATION_MS)
    scenario.evict_keys()
    client.call("acquire", "deploy", wait_ms=1500, expected="busy")
    scenario.evict_keys()
    client.call("ticket_release", "deploy", text=ticket.text)
    client.call("ticket_acquire", "deploy", duration_ms=LONG_DURATION_MS)
    scenario.evict_keys()
    client.call("break", "deploy", text="now")
    client.call("acquire", "deploy")


@run_in("cluster", "single", users=["default"], formats=["string"])
def test_evicted_records_outlast_the_evicting_policy(scenario):
    scenario.set_eviction_policy("volatile-lru")
    client = scenario.open_client()
    acquire_ticket(client, "{b}deploy", LONG_DURATION_MS)
    commit_once(client, "{b}backup", LONG_DURATION_MS)
    scenario.evict_keys()
    scenario.set_eviction_policy("noeviction")
    # The node reports that it has no index to a request in another slot, and then caches that.
    scenario.sleep(1.1)
    for command, name, expected in [
        ("acquire", "{b}deploy", "busy"),
        ("once_begin", "{b}backup", "done"),
    ]:
        for _ in range(2):
            client.call("release", lock=client.acquire("{c}other"))
        client.call(command, name, duration_ms=LONG_DURATION_MS, expected=expected)


@run_in("single", users=["default"], formats=["string"])
def test_ticket_is_indexed_again_after_policy_changes_back(scenario):
    """A step's short renewals move the ticket out of the index and back in."""
    scenario.set_eviction_policy("volatile-lru")
    client, contender = scenario.open_client(), scenario.open_client()
    ticket = acquire_ticket(client, "deploy", LONG_DURATION_MS)
    client.call("ticket_hold", "deploy", duration_ms=1000, text=ticket.text)
    scenario.set_eviction_policy("noeviction")
    scenario.sleep(1)
    contender.call("acquire", "deploy", wait_ms=100, expected="busy")
    scenario.set_eviction_policy("volatile-lru")
    client.call("release", lock=client.acquire("other"))
    scenario.sleep(0.1)
    client.call("release", lock=client.acquire("other"))
    client.process.suspend()
    scenario.evict_keys()
    contender.call("acquire", "deploy", expected="busy")


@run_in("single", "cluster", formats=["string"])
def test_no_key_of_an_ended_hold_remains(scenario):
    def count_entries():
        return [
            server.execute("ZCARD", key)
            for server in scenario.servers
            for key in server.execute("KEYS", "*")
            if server.execute("TYPE", key) == b"zset"
        ]

    scenario.set_eviction_policy("volatile-lru")
    client = scenario.open_client()
    initial_count = sum(count_entries())
    for index in range(50):
        client.call("release", lock=client.acquire(f"released-{index}"))
        acquire_ticket(client, f"{{tag}}expired-{index}", 100)

    def has_swept_entries():
        client.call("release", lock=client.acquire("{tag}sweep"))
        return sum(count_entries()) <= initial_count

    wait_for_setup(has_swept_entries, "the removal of expired holder entries")


@run_in("single", "quorum", users=["default"], formats=["string"])
def test_allkeys_rejects_records_that_outlast_restart_wait(scenario):
    scenario.set_eviction_policy("allkeys-lru")
    client = scenario.open_client()
    ticket = acquire_ticket(client, "short", scenario.restart_wait_ms)
    for command, name, text in [
        ("ticket_extend", "short", ticket.text),
        ("ticket_acquire", "ticket", ""),
        ("once_begin", "marker", ""),
        ("acquire", "min-hold", "min_hold"),
    ]:
        reply = client.call(
            command, name, duration_ms=LONG_DURATION_MS, text=text, expected="invalid"
        )
        assert "maxmemory-policy" in reply.text, reply
    client.acquire("ticket,marker,min-hold", duration_ms=LONG_DURATION_MS)


@run_in("cluster", users=["default"])
def test_allkeys_is_rejected_on_cluster(scenario):
    client = scenario.open_client()
    scenario.set_eviction_policy("allkeys-lru")
    scenario.sleep(0.2)
    reply = client.call("acquire", "job", expected="invalid")
    assert "maxmemory-policy" in reply.text, reply


@run_in("single", "cluster", "sharded", formats=["string"])
def test_evicted_highest_fence_still_rejects(scenario):
    """The highest fence of a deleted value has a TTL."""
    scenario.set_eviction_policy("volatile-lru")
    client = scenario.open_client()
    earlier_lock, later_lock = client.acquire("{tag}first"), client.acquire("{tag}second")
    client.call("fenced_delete", "data:report", lock=later_lock)
    scenario.evict_keys()
    client.call("fenced_set", "data:report", lock=earlier_lock, text="stale", expected="lost")
    client.call("fenced_set", "data:report", lock=later_lock, text="current")


@run_in("single", users=["default"], formats=["string"])
def test_allkeys_rejects_fenced_write(scenario):
    scenario.set_eviction_policy("allkeys-lru")
    client = scenario.open_client()
    lock = client.acquire("report")
    reply = client.call("fenced_set", "data:report", lock=lock, text="1", expected="invalid")
    assert "maxmemory-policy" in reply.text, reply


@run_in("single", "cluster", "quorum", formats=["string"])
def test_displaced_done_marker_is_evicted(scenario):
    scenario.set_eviction_policy("volatile-lru")
    client = scenario.open_client()
    commit_once(client, "backup", LONG_DURATION_MS)
    lock = client.acquire("backup")
    scenario.evict_keys()
    client.call("once_begin", "backup", duration_ms=LONG_DURATION_MS, expected="done")
    client.call("release", lock=lock)
    client.call("once_begin", "backup", duration_ms=LONG_DURATION_MS, expected="done")
    client.call("break", "backup", text="now")
    client.call("once_begin", "backup", duration_ms=LONG_DURATION_MS)


@run_in("single", formats=["string"], restart_wait_ms=4000)
def test_ticket_is_released_after_its_steps_are_evicted(scenario):
    scenario.set_eviction_policy("volatile-lru")
    client, step = scenario.open_client(), scenario.open_client()
    ticket = acquire_ticket(client, "deploy", LONG_DURATION_MS)
    lock = step.call("ticket_hold", "deploy", duration_ms=4000, text=ticket.text)
    deadline_us = step.call("get_deadline", lock=lock).number
    step.process.suspend()
    scenario.evict_keys()
    client.call("ticket_release", "deploy", text=ticket.text)
    assert_granted_after(client, "deploy", deadline_us)


@run_in("single", users=["default"], formats=["string"])
def test_full_server_evicts_as_soon_as_policy_changes(scenario):
    """DEL selects the victim. The contender's last check is less than 100 ms old."""
    (server,) = scenario.servers
    server.execute("SETRANGE", "filler", 50_000_000, "x")
    used_bytes = int(re.search(rb"used_memory:(\d+)", server.execute("INFO", "memory"))[1])
    server.execute("CONFIG", "SET", "maxmemory", used_bytes * 21 // 20)
    contender = scenario.open_client()
    deadline_us = suspend_holder(scenario.open_client(), "job")
    contender.call("acquire", "job", expected="busy")
    server.execute("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    server.execute("DEL", "lock:job")
    assert_granted_after(contender, "job", deadline_us)


@run_in("single", users=["default"], formats=["string"], restart_wait_ms=4000)
def test_policy_changes_and_changes_back(scenario):
    contender = scenario.open_client()
    deadline_us = suspend_holder(scenario.open_client(), "job")
    scenario.set_eviction_policy("volatile-lru")
    scenario.evict_keys()
    scenario.set_eviction_policy("noeviction")
    scenario.sleep(0.05)
    assert_granted_after(contender, "job", deadline_us)


if __name__ == "__main__":
    run_scenarios()
