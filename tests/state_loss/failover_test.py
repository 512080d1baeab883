"""Another server takes over a name: replacements, promotions and reassigned slots."""

from holders import Holders, assert_granted_after, suspend_holder
from support.deployments import (
    MASTER_NAME,
    get_shard_slots,
    wait_for_cluster,
    wait_for_replication,
    wait_for_setup,
)
from support.processes import HOST
from support.scenario import run_in, run_scenarios

SERVICE_INFO = (
    b"# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nrun_id:%b\r\n"
    b"uptime_in_seconds:9000000\r\nmaxmemory_policy:noeviction\r\nrole:master\r\n" % (b"3a" * 20)
)


def replace_proxy_target(scenario, new_server):
    scenario.proxy.target.process.kill()
    scenario.proxy.target = new_server
    scenario.proxy.close_connections()


def block_replication(replica):
    """Makes the replica's next handshake with a primary fail."""
    replica.execute("CONFIG", "SET", "masterauth", "wrong")


@run_in("proxy")
def test_replacement_by_long_running_server(scenario):
    new_server = scenario.start_server()
    scenario.sleep(1)
    holders = Holders(scenario).suspend_client()
    replace_proxy_target(scenario, new_server)
    holders.assert_exclusion()


@run_in("proxy")
def test_promotion_before_first_sync(scenario):
    """A primary without a backlog clears master_replid2 when its first replica attaches."""
    new_primary, new_replica = scenario.start_server(), scenario.start_server()
    block_replication(new_primary)
    new_primary.execute("REPLICAOF", HOST, scenario.servers[0].port)
    scenario.sleep(1)
    holders = Holders(scenario)
    new_primary.execute("REPLICAOF", "NO", "ONE")
    new_replica.execute("REPLICAOF", HOST, new_primary.port)
    wait_for_replication(new_primary, new_replica)
    holders.suspend_client()
    replace_proxy_target(scenario, new_primary)
    holders.assert_exclusion()


@run_in("proxy")
def test_failover_behind_open_connections(scenario):
    """The proxy replies to INFO itself. The replica has the epoch record, but no holder."""
    info_reply = b"$%d\r\n%b\r\n" % (len(SERVICE_INFO), SERVICE_INFO)
    scenario.proxy.route_command = lambda command: info_reply if command[0] == b"INFO" else None
    replica = scenario.start_replica(scenario.servers[0])
    contender = scenario.open_client()
    wait_for_replication(scenario.servers[0], replica)
    replica.execute("REPLICAOF", "NO", "ONE")
    holders = Holders(scenario).suspend_client()
    scenario.proxy.target = replica
    holders.assert_exclusion(contender)


@run_in("sharded")
def test_routing_by_first_key(scenario):
    """Without a fault, a record must be on the shard that a script for its name alone reaches."""
    holder, contender = scenario.open_client(), scenario.open_client()
    names = [f"name-{index}" for index in range(16)]
    lock = holder.acquire(",".join(names))
    for name in names:
        contender.call("acquire", name, expected="busy")
    holder.call("release", lock=lock)
    for name in names:
        contender.call("acquire", name)
    Holders(scenario).suspend_client().assert_exclusion(contender)


@run_in("single", users=["default"], restart_wait_ms=4000)
def test_frozen_primary_resumes_after_replacement(scenario):
    """A load balancer that checks the role sends clients to it until it is demoted.

    The freeze lasts for restart_wait, and must exceed the 3 s in which a replica counts.
    """
    (old_primary,) = scenario.servers
    new_primary = scenario.start_replica(old_primary)
    contender = scenario.open_client()
    old_primary.process.suspend()
    new_primary.execute("REPLICAOF", "NO", "ONE")
    holder = scenario.open_client(scenario.build_url(new_primary.address))
    lock = holder.acquire("job")
    old_primary.process.resume()
    wait_ms = scenario.restart_wait_ms * 3 // 2
    replies = [
        contender.submit(command, "job", wait_ms=wait_ms, duration_ms=1000)
        for command in ("acquire", "ticket_acquire")
    ]
    for reply in replies:
        reply.result().expect("unavailable")
    holder.assert_held(lock)


@run_in("single", users=["default"], formats=["string"], restart_wait_ms=1000)
def test_primary_is_replaced_during_short_freeze(scenario):
    """It reads the replica's last acknowledgement and the acquire before the end of that link."""
    (old_primary,) = scenario.servers
    new_primary = scenario.start_replica(old_primary)
    contender = scenario.open_client()
    old_primary.process.suspend()
    scenario.sleep(1.1)  # The replica sends an acknowledgement every second.
    new_primary.execute("REPLICAOF", "NO", "ONE")
    holder = scenario.open_client(scenario.build_url(new_primary.address))
    lock = holder.acquire("job")
    reply = contender.submit("acquire", "job")
    scenario.sleep(0.1)
    old_primary.process.resume()
    reply.result().expect("unavailable")
    holder.assert_held(lock)


@run_in("single", users=["app"], formats=["string"])
def test_failover_and_back_without_info(scenario):
    """The first primary replicates the second's epoch record, but not the holders."""
    (first,) = scenario.servers
    second = scenario.start_replica(first)
    contender = scenario.open_client()
    second.execute("REPLICAOF", "NO", "ONE")
    first.execute("REPLICAOF", HOST, second.port)
    holder = scenario.open_client(scenario.build_url(second.address))
    wait_for_replication(second, first)
    first.execute("REPLICAOF", "NO", "ONE")
    assert_granted_after(contender, "job", suspend_holder(holder, "job"))


@run_in("single")
def test_old_primary_keeps_one_of_two_replicas(scenario):
    """WAIT counts any replica, so the old primary confirms renewals until it has none."""
    (old_primary,) = scenario.servers
    new_primary, replica = (scenario.start_replica(old_primary) for _ in range(2))
    holders = Holders(scenario, scenario.build_url(replicas=1)).suspend_client()
    new_primary.execute("REPLICAOF", "NO", "ONE")
    contender = scenario.start_client(scenario.build_url(new_primary.address, replicas=1))
    opening = contender.submit("open")
    scenario.sleep(1.5)
    replica.execute("REPLICAOF", HOST, new_primary.port)
    opening.result().expect("ok")
    holders.start_contenders(contender)
    holders.assert_running_locks_lost_first()
    holders.assert_deadlines_respected()


def fail_over(scenario, old_primary, new_primary):
    """Promotes `new_primary`, whether or not it is in sync, and demotes `old_primary`."""
    if scenario.topology == "sentinel":
        sentinels = scenario.deployment.sentinels

        def is_failover_complete():
            """Requests the failover again if the Sentinel has aborted it."""
            query = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER_NAME)
            ports = [int(sentinel.execute(*query)[1]) for sentinel in sentinels]
            if ports[0] != new_primary.port:
                sentinels[0].execute("SENTINEL", "FAILOVER", MASTER_NAME)
            return set(ports) == {new_primary.port}

        wait_for_setup(is_failover_complete, "the failover")
        old_primary.execute("REPLICAOF", HOST, new_primary.port)
    else:
        new_primary.execute("CLUSTER", "FAILOVER", "FORCE")
    wait_for_setup(lambda: not old_primary.is_primary(), "the demotion")


@run_in("sentinel", "replicated_cluster", restart_wait_ms=6000)
def test_failover_and_back(scenario):
    """The first primary replicates nothing in between, so it still has its own epoch record."""
    first, second = scenario.servers
    scenario.open_client()
    block_replication(first)
    fail_over(scenario, first, second)
    holders = Holders(scenario).suspend_client()
    fail_over(scenario, second, first)
    holders.assert_exclusion()


@run_in("cluster", restart_wait_ms=3000)
def test_slots_of_dead_node_are_assigned_manually(scenario):
    survivor, dead_node = scenario.servers
    dead_node_id = dead_node.execute("CLUSTER", "MYID")
    holders = Holders(scenario).suspend_client()
    dead_node.process.kill()
    survivor.execute("CLUSTER", "FORGET", dead_node_id)
    survivor.execute("CLUSTER", "ADDSLOTS", *get_shard_slots(1, 2))
    wait_for_cluster([survivor])
    holders.assert_exclusion()


if __name__ == "__main__":
    run_scenarios()
