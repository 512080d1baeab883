"""A Cluster slot moves to another node that may lack its records, or expire them early."""

import re
from contextlib import suppress

from clocks import restart_with_adjustable_clock
from holders import assert_granted_after, suspend_holder
from support.deployments import (
    migrate_slot,
    wait_for_cluster,
    wait_for_replication,
    wait_for_setup,
)
from support.library_client import WAIT_MS, get_time_us
from support.processes import HOST, Server, ServerError, compute_slot, wait_until
from support.scenario import run_in, run_scenarios

# With two shards, the first serves the tag "b" and the second the tag "a".
MOVED_NAME, MOVED_SLOT = "{b}job", compute_slot(b"{b}")
OTHER_NAME = "{a}other"
MAX_ISOLATION_US = 4_000_000


def read_epoch_records(server):
    keys = server.execute("KEYS", "*}node")
    return repr([server.execute("ZRANGE", key, -1, -1) for key in keys])


def add_replica(scenario, primary):
    replica = Server(scenario.directory, scenario.cleanup, cluster=True)
    replica.execute("CLUSTER", "MEET", HOST, primary.port)
    primary_id = primary.execute("CLUSTER", "MYID")
    wait_for_setup(lambda: primary_id in replica.execute("CLUSTER", "NODES"), "the replica to join")
    replica.execute("CLUSTER", "REPLICATE", primary_id)
    wait_for_replication(primary, replica)
    replica_id = replica.execute("CLUSTER", "MYID")
    for node in scenario.servers:
        wait_for_setup(
            lambda node=node: re.search(
                replica_id + rb" \S+ slave", node.execute("CLUSTER", "NODES")
            ),
            "every primary to know the replica",
        )
    return replica


@run_in("cluster", formats=["string"], restart_wait_ms=4000, is_delay_running=[False, True])
def test_slot_leaves_flushed_node(scenario, is_delay_running):
    """The importing node keeps granting in its other slots."""
    source, target = scenario.servers
    contender, other_client = scenario.open_client(), scenario.open_client()
    scenario.sleep(0.6)  # For one request timeout, a new client waits for any restart delay.
    deadline_us = suspend_holder(scenario.open_client(), MOVED_NAME)
    source.execute("FLUSHALL")
    if is_delay_running:
        other_client.call("acquire", MOVED_NAME, expected="unavailable")
    contender.call("release", lock=contender.call("acquire", OTHER_NAME))
    migrate_slot(source, target, MOVED_SLOT)
    reply = contender.call("acquire", MOVED_NAME, expected="unavailable")
    assert "has imported slots" in reply.text, reply
    contender.call("acquire", OTHER_NAME)
    assert_granted_after(contender, MOVED_NAME, deadline_us)


@run_in("cluster", formats=["string"], restart_wait_ms=4000)
def test_slot_leaves_flushed_node_and_returns(scenario):
    """The first node receives no request in between, and has the same slots as before."""
    first, second = scenario.servers
    contender, holder = scenario.open_client(), scenario.open_client()
    migrate_slot(first, second, MOVED_SLOT)
    deadline_us = suspend_holder(holder, MOVED_NAME)
    second.execute("FLUSHALL")
    scenario.sleep(0.05)  # The first node's cached check expires.
    migrate_slot(second, first, MOVED_SLOT)
    assert_granted_after(contender, MOVED_NAME, deadline_us)


@run_in("cluster", formats=["string"], users=["default"], restart_wait_ms=4000)
def test_flushed_node_gives_up_its_last_slot(scenario):
    """A node without slots cannot be asked for its epoch."""
    first, second = scenario.servers
    third = Server(scenario.directory, scenario.cleanup, cluster=True)
    third.execute("CLUSTER", "MEET", HOST, first.port)
    nodes = [first, second, third]
    wait_for_setup(
        lambda: all(node.execute("CLUSTER", "NODES").count(b"master") == 3 for node in nodes),
        "the third node to join",
    )
    wait_for_cluster(nodes)
    migrate_slot(first, third, MOVED_SLOT)
    wait_for_setup(lambda: len(second.execute("CLUSTER", "SLOTS")) == 4, "the new slot map")
    contender, holder = scenario.open_client(), scenario.open_client()
    deadline_us = suspend_holder(holder, MOVED_NAME)
    third.execute("FLUSHALL")
    with suppress(ServerError):  # The source may become a replica before its last SETSLOT.
        migrate_slot(third, second, MOVED_SLOT)
    assert_granted_after(contender, MOVED_NAME, deadline_us)


@run_in("cluster", restart_wait_ms=4000)
def test_broken_hold_is_not_restored_on_importing_node(scenario):
    source, target = scenario.servers
    holder, operator = scenario.open_client(), scenario.open_client()
    lock = holder.acquire(MOVED_NAME)
    holder.process.suspend()
    operator.call("break", MOVED_NAME, text="now")
    migrate_slot(source, target, MOVED_SLOT)
    holder.process.resume()
    assert wait_until(lambda: holder.try_call("get_deadline", lock=lock).status == "lost", 20)
    operator.call("acquire", f"{MOVED_NAME},{OTHER_NAME}")


@run_in("cluster", restart_wait_ms=4000)
def test_hold_from_flushed_node_is_restored_on_importing_node(scenario):
    source, target = scenario.servers
    holder = scenario.open_client()
    lock = holder.acquire(MOVED_NAME)
    holder.process.suspend()
    source.execute("FLUSHALL")
    migrate_slot(source, target, MOVED_SLOT)
    holder.process.resume()
    assert wait_until(lambda: target.execute("KEYS", f"*{MOVED_NAME}"), 20)
    holder.call("release", lock=lock)


@run_in("cluster", formats=["string"], users=["default"])
def test_unused_peer_starts_its_delay_with_replicas(scenario):
    """Otherwise every later import would wait for that peer."""
    source, target = scenario.servers
    for primary in scenario.servers:
        add_replica(scenario, primary)
    client = scenario.start_client(scenario.build_url(replicas=1))
    client.call("open")
    client.acquire(OTHER_NAME)
    migrate_slot(source, target, MOVED_SLOT)
    client.acquire(MOVED_NAME)
    records = read_epoch_records(source)
    assert "checked_at" in records and "needs_replicas" not in records, records


@run_in("cluster", formats=["string"], restart_wait_ms=4000)
def test_reader_moves_to_node_whose_clock_is_ahead(scenario):
    source, target = scenario.servers
    restart_with_adjustable_clock(target)(2)
    wait_for_cluster(scenario.servers)
    contender, reader = scenario.open_client(), scenario.open_client()
    lock = reader.acquire(MOVED_NAME, duration_ms=4000, text="shared")
    deadline_us = reader.call("get_deadline", lock=lock).number
    reader.process.suspend()
    migrate_slot(source, target, MOVED_SLOT)
    assert_granted_after(contender, MOVED_NAME, deadline_us)


@run_in("cluster", formats=["string"], users=["app"], restart_wait_ms=4000)
def test_failover_and_back_with_a_change_of_slots(scenario):
    """The node still has its own epoch record, as if it had missed the other primary's writes."""
    primary, other_primary = scenario.servers
    client = scenario.open_client()
    replica = add_replica(scenario, primary)
    epoch_id = re.search(r" id=\d+", read_epoch_records(primary))[0]
    replica.execute("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_for_setup(lambda: primary.execute("ROLE")[0] == b"slave", "the failover")
    wait_for_replication(replica, primary)
    primary.execute("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_for_setup(lambda: replica.execute("ROLE")[0] == b"slave", "the failover back")
    line_with_slots = primary.execute("CLUSTER", "MYID") + rb" .* connected \d"
    wait_for_setup(
        lambda: re.search(line_with_slots, other_primary.execute("CLUSTER", "NODES")),
        "the other primary to know the failover",
    )
    migrate_slot(other_primary, primary, compute_slot(b"{a}"))
    scenario.sleep(0.4)
    client.acquire(MOVED_NAME)
    assert epoch_id not in read_epoch_records(primary)


@run_in("replicated_cluster", formats=["string"], changes_policy=[False, True])
def test_takeover_from_primary_that_is_not_marked_as_failed(scenario, changes_policy):
    """A primary that is cut off from the other nodes confirms holds for MAX_ISOLATION_US.

    A change of the eviction policy starts a second epoch in that time.
    """
    old_primary, new_primary = scenario.servers
    scenario.open_client()
    new_primary.execute("CONFIG", "SET", "cluster-node-timeout", 60_000)
    old_primary.process.suspend()
    deadline_us = get_time_us() + MAX_ISOLATION_US + scenario.restart_wait_ms * 1000
    new_primary.execute("CLUSTER", "FAILOVER", "TAKEOVER")
    contender = scenario.start_client(scenario.build_url(new_primary.address))
    contender.call("open")
    if changes_policy:
        contender.submit("acquire", "other", wait_ms=WAIT_MS)
        assert wait_until(lambda: "window_until" in read_epoch_records(new_primary), 20)
        new_primary.set_eviction_policy("volatile-lru")
    assert_granted_after(contender, "job", deadline_us)


if __name__ == "__main__":
    run_scenarios()
