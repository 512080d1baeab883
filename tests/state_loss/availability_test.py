"""Events that lose no state must not start a restart delay or end a hold."""

import itertools
import time
from contextlib import contextmanager

from holders import Holders
from support.deployments import migrate_slot, wait_for_setup
from support.library_client import await_reply
from support.processes import compute_slot, get_server_major_version
from support.scenario import enqueue_waiter, run_in, run_scenarios

FILL_SCRIPT = """
    for i = 1, 100 do
        redis.call("SET", KEYS[1] .. ARGV[1] .. ":" .. i, string.rep("x", 10000), "EX", 3600)
    end
"""


def assert_grants_without_wait(client, name_prefix="probe"):
    """A client that is already open gets NXL_UNAVAILABLE during a restart delay."""
    for index in range(8):
        client.call("release", lock=client.call("acquire", f"{name_prefix}-{index}"))


def assert_grants_continue(scenario, client, restart_wait_multiple=0.5, step=lambda: None):
    deadline = time.monotonic() + restart_wait_multiple * scenario.restart_wait_ms / 1000
    while time.monotonic() < deadline:
        step()
        assert_grants_without_wait(client)
        time.sleep(0.1)


@contextmanager
def assert_no_restart_delay(scenario):
    """Yields a client. Locks of every kind are held throughout."""
    client, holders = scenario.open_client(), Holders(scenario)
    yield client
    assert_grants_continue(scenario, client)
    holders.start_contenders(client)
    holders.assert_running_locks_kept()


@run_in("single", "cluster", policy=["volatile-lru", "volatile-ttl"])
def test_steady_eviction(scenario, policy):
    server, batch_numbers = scenario.servers[0], itertools.count()
    scenario.set_eviction_policy(policy)
    server.execute("CONFIG", "SET", "maxmemory", "6mb")

    def fill_cache():
        server.execute("EVAL", FILL_SCRIPT, 1, "{b}page:", next(batch_numbers))

    with assert_no_restart_delay(scenario) as client:
        while b"evicted_keys:0" in server.execute("INFO", "stats"):
            fill_cache()
        assert_grants_continue(scenario, client, 1.5, fill_cache)


@run_in("single", "sentinel", "replicated_cluster", "quorum", formats=["string"])
def test_idle_server(scenario):
    if scenario.topology == "single":
        scenario.start_replica(scenario.servers[0])
    client = scenario.open_client()
    scenario.sleep(2.5)
    assert_grants_without_wait(client)


@run_in("single", formats=["string"])
def test_first_replica_attaches(scenario):
    """The primary creates its backlog, which changes master_replid."""
    with assert_no_restart_delay(scenario):
        scenario.start_replica(scenario.servers[0])


@run_in("single", "sentinel", "replicated_cluster", formats=["string"])
def test_busy_primary_loses_replica(scenario):
    """The primary later frees its backlog, which changes master_replid."""
    primary = scenario.servers[0]
    replica = scenario.servers[1] if scenario.servers[1:] else scenario.start_replica(primary)
    primary.execute("CONFIG", "SET", "repl-backlog-ttl", 1)
    with assert_no_restart_delay(scenario) as client:
        replica.process.kill()
        while b"repl_backlog_active:1" in primary.execute("INFO", "replication"):
            assert_grants_continue(scenario, client, 0.1)


@run_in("single", "cluster", users=["default"], formats=["string"])
def test_script_flush(scenario):
    with assert_no_restart_delay(scenario):
        for server in scenario.servers:
            server.execute("SCRIPT", "FLUSH")
            server.execute("CLIENT", "KILL", "TYPE", "normal")
        scenario.sleep(0.2)


@run_in("cluster")
def test_first_use_of_slots(scenario):
    client = scenario.open_client()
    for index in range(10):
        assert_grants_without_wait(client, f"unused-{index}")


@run_in("cluster", formats=["string"])
def test_resharding(scenario):
    """Moves each slot that has a key, including those of the epoch records, and an unused one."""
    source, target = scenario.servers
    unused_name = "{b}unused"
    with assert_no_restart_delay(scenario) as client:
        keys = [*source.execute("KEYS", "*"), unused_name.encode()]
        for slot in sorted({compute_slot(key) for key in keys}):
            migrate_slot(source, target, slot)
            client.call("release", lock=client.call("acquire", "{c}on-source"))
        client.call("acquire", unused_name)


@run_in("single", "cluster", formats=["string"], options=["", "shared"], restart_wait_ms=0)
def test_handoff_grants_full_lease(scenario, options):
    """The new holder is suspended as soon as its acquire returns, for longer than 1 s."""
    first, second, third = (scenario.open_client() for _ in range(3))
    lock = first.acquire("job")
    handoff = enqueue_waiter(second, "job", text=f"{options},suspend")
    wait_for_setup(
        lambda: any(
            server.execute(
                "PUBSUB", "SHARDCHANNELS" if is_sharded(scenario) else "CHANNELS", "*wake*"
            )
            for server in scenario.servers
        ),
        "the waiter's subscription",
    )
    first.call("release", lock=lock)
    third.call("acquire", "job", wait_ms=2500, expected="busy")
    second.process.resume()
    await_reply(handoff)


def is_sharded(scenario):
    return scenario.topology == "cluster" and get_server_major_version() >= 7


if __name__ == "__main__":
    run_scenarios()
