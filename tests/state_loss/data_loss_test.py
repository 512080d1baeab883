"""A server loses its records and keeps its address: flushes, restarts and stale snapshots."""

from clocks import restart_with_adjustable_clock
from holders import Holders, acquire_ticket, assert_granted_after, suspend_holder
from support.command_proxy import refuse_command
from support.deployments import wait_for_cluster, wait_for_setup
from support.scenario import run_in, run_scenarios


@run_in("single", "sentinel", "cluster", "quorum", "sharded")
def test_flushall(scenario):
    contender = scenario.open_client()
    holders = Holders(scenario).suspend_client()
    for server in scenario.deployment.list_primaries():
        server.execute("FLUSHALL")
    holders.assert_exclusion(contender)


@run_in("single", formats=["string"])
def test_second_flush_during_restart_delay(scenario):
    contender = scenario.open_client()
    holders = Holders(scenario).suspend_client()
    scenario.servers[0].execute("FLUSHDB")
    contender.try_call("acquire", "start-delay")
    scenario.servers[0].execute("FLUSHDB")
    holders.assert_exclusion(contender)


@run_in("single", formats=["string"])
def test_swap_with_database_that_has_an_epoch(scenario):
    (server,) = scenario.servers
    scenario.open_client(scenario.build_url(f"{server.address}/1"))
    contender = scenario.open_client()
    holders = Holders(scenario).suspend_client()
    server.execute("SWAPDB", 0, 1)
    holders.assert_exclusion(contender)


@run_in("single", "sentinel", "cluster", "quorum", restart_wait_ms=8000)
def test_restart_from_stale_snapshot(scenario):
    """The snapshot has the epoch record, and none of the holders."""
    scenario.open_client()
    primaries = scenario.deployment.list_primaries()
    for server in primaries:
        server.execute("SAVE")
    holders = Holders(scenario).suspend_client()
    for server in primaries:
        server.process.kill()
        server.start()
    if scenario.topology == "cluster":
        wait_for_cluster(primaries)
    holders.assert_exclusion()


@run_in("single", "cluster", "quorum", users=["app"], formats=["string"], restart_wait_ms=6000)
def test_restart_without_address_randomization(scenario):
    """Only the script cache distinguishes the processes. A new connection causes no delay."""
    for server in scenario.servers:
        server.disable_address_randomization()
    if scenario.topology == "cluster":
        wait_for_cluster(scenario.servers)
    client = scenario.open_client()
    for server in scenario.servers:
        server.execute("CLIENT", "KILL", "USER", "app")
        server.execute("SAVE")
    client.call("acquire", "after-reconnect")
    holders = Holders(scenario).suspend_client()
    for server in scenario.servers:
        server.process.kill()
        server.start()
    if scenario.topology == "cluster":
        wait_for_cluster(scenario.servers)
    holders.assert_exclusion()


@run_in("single", formats=["string"], restart_wait_ms=4000)
def test_snapshot_brings_back_released_ticket(scenario):
    """A later holder has yet to restore its record."""
    (server,) = scenario.servers
    client, holder = scenario.open_client(), scenario.open_client()
    ticket = acquire_ticket(client, "deploy", 60_000)
    server.execute("SAVE")
    client.call("ticket_release", "deploy", text=ticket.text)
    lock = holder.acquire("deploy")
    holder.process.suspend()
    server.process.kill()
    server.start()
    client.call("ticket_hold", "deploy", text=ticket.text, expected="unavailable")
    holder.process.resume()
    holder.assert_held(lock)


@run_in("single", users=["default"])
def test_resynchronization_from_stale_server(scenario):
    """The process stays the same, and gets back its own epoch record without the holders."""
    (server,) = scenario.servers
    stale_server = scenario.start_replica(server)
    contender = scenario.open_client()
    scenario.sleep(0.1)
    stale_server.execute("REPLICAOF", "NO", "ONE")
    holders = Holders(scenario).suspend_client()
    server.execute("REPLICAOF", *stale_server.address.split(":"))
    wait_for_setup(server.has_synced, "the resynchronization")
    server.execute("REPLICAOF", "NO", "ONE")
    holders.assert_exclusion(contender)


@run_in("proxy")
def test_clock_steps_forward_after_restart(scenario):
    """The step precedes the first request, and makes the uptime exceed restart_wait."""
    holders = Holders(scenario).suspend_client()
    scenario.proxy.route_command = refuse_command
    restart_with_adjustable_clock(scenario.servers[0])(60)
    scenario.proxy.route_command = lambda _: None
    holders.assert_exclusion()


@run_in("single", formats=["string"])
def test_restart_delay_ends_after_clock_steps_back(scenario):
    (server,) = scenario.servers
    set_clock_offset = restart_with_adjustable_clock(server)
    client = scenario.open_client()
    server.execute("FLUSHALL")
    client.call("acquire", "job", expected="unavailable")
    set_clock_offset(-3600)
    client.acquire("job")


@run_in("single", "cluster", formats=["string"], restart_wait_ms=4000)
def test_holder_has_longer_restart_wait_than_earlier_client(scenario):
    contender = scenario.open_client(scenario.build_url(restart_wait="2s"))
    holders = Holders(scenario).suspend_client(min_restart_wait_ms=2000)
    for server in scenario.servers:
        server.execute("FLUSHALL")
    holders.assert_exclusion(contender)


@run_in("single", formats=["string"], restart_wait_ms=4000)
def test_holder_has_longer_restart_wait_than_later_client(scenario):
    """The holder's deadlines precede the first request of the other client."""
    holders = Holders(scenario).suspend_client()
    contender = scenario.open_client(scenario.build_url(restart_wait="1s"))
    scenario.servers[0].execute("FLUSHALL")
    holders.start_contenders(contender)
    holders.assert_deadlines_respected()


@run_in("single", formats=["string"], restart_wait_ms=4000)
def test_shorter_restart_wait_is_remembered_through_two_flushes(scenario):
    """Its client sends nothing between them."""
    (server,) = scenario.servers
    contender = scenario.open_client(scenario.build_url(restart_wait="1s"))
    holder = scenario.open_client()
    server.execute("FLUSHALL")
    deadline_us = suspend_holder(holder, "job")
    server.execute("FLUSHALL")
    assert_granted_after(contender, "job", deadline_us)


if __name__ == "__main__":
    run_scenarios()
