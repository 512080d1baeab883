"""The injected faults and their scheduler.

A fault is a generator. It first yields its targets, and is skipped if an active fault has one of
them. Each later value is a delay in seconds before its next step. Faults run concurrently.
"""

import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

from fixture import Fixture, RunResult, Settings
from support.deployments import MASTER_NAME, wait_for_replication
from support.processes import HOST, Server, ServerError

FaultSteps = Iterator[list[object] | float]
Fault = Callable[[Fixture], FaultSteps]

# In units of restart_wait.
MEAN_FAULT_INTERVAL = 0.5
DURATION_RANGES = [(0.005, 0.1), (0.005, 0.4), (0.1, 1), (0.9, 1.4)]
# Commands of proxies.c.
NETWORK_FAULTS = [
    "close",
    "blackhole",
    "refuse",
    "stall",
    "stall_notifications",
    "drop",
    "drop_requests",
    "drop_replies",
    "delay",
]


def _pick_duration(fixture: Fixture) -> float:
    """Returns seconds, below or above the request timeout, failover time and validity time."""
    duration = fixture.random.uniform(*fixture.random.choice(DURATION_RANGES))
    return duration * fixture.settings.restart_wait_s


def _pick_primary(fixture: Fixture) -> Server:
    servers = fixture.deployment.servers
    for server in fixture.random.sample(servers, len(servers)):
        with suppress(ServerError):
            if server.is_primary():
                return server
    raise ServerError("no reachable primary")


def _get_replicas(fixture: Fixture, primary: Server) -> list[Server]:
    ports = [int(port) for _, port, _ in primary.execute("ROLE")[2]]
    replicas = [server for server in fixture.deployment.servers if server.port in ports]
    if not replicas:
        raise ServerError(f"{primary} has no replica")
    return replicas


def _suspend_process(fixture: Fixture, target) -> FaultSteps:
    yield [target]
    target.process.suspend()
    yield _pick_duration(fixture)
    target.process.resume()


def _restart_server(fixture: Fixture, server: Server) -> FaultSteps:
    server.process.kill()
    yield fixture.random.choice([0, _pick_duration(fixture)])
    server.start()


def kill_worker(fixture: Fixture) -> FaultSteps:
    worker = fixture.random.choice(fixture.workers)
    yield [worker]
    fixture.restart_worker(worker)


def suspend_worker(fixture: Fixture) -> FaultSteps:
    yield from _suspend_process(fixture, fixture.random.choice(fixture.workers))


def inject_network_fault(fixture: Fixture) -> FaultSteps:
    """Injects a network fault between one worker and one, several or all servers."""
    worker = fixture.random.choice([worker for worker in fixture.workers if worker.uses_proxies])
    all_ports = fixture.deployment.list_client_ports()
    count = fixture.random.choice([1, fixture.random.randint(1, len(all_ports)), len(all_ports)])
    ports = fixture.random.sample(all_ports, count)
    network_fault = fixture.random.choice(NETWORK_FAULTS)
    yield [worker]
    fixture.log_event(f"  {network_fault} {ports}")
    for port in ports:
        worker.process.write_line(f"{network_fault} {port}")
    yield _pick_duration(fixture)
    for port in ports:
        worker.process.write_line(f"clear {port}")


def kill_connections(fixture: Fixture) -> FaultSteps:
    server = _pick_primary(fixture)
    yield [server]
    server.execute("CLIENT", "KILL", "TYPE", fixture.random.choice(["normal", "pubsub"]))


def kill_connections_and_flush_scripts(fixture: Fixture) -> FaultSteps:
    yield from kill_connections(fixture)
    _pick_primary(fixture).execute("SCRIPT", "FLUSH")


def suspend_server(fixture: Fixture) -> FaultSteps:
    yield from _suspend_process(fixture, _pick_primary(fixture))


def restart_empty(fixture: Fixture) -> FaultSteps:
    server = _pick_primary(fixture)
    yield [server]
    (server.directory / "dump.rdb").unlink(missing_ok=True)
    yield from _restart_server(fixture, server)


def restart_from_snapshot(fixture: Fixture) -> FaultSteps:
    server = _pick_primary(fixture)
    yield [server]
    server.execute("SAVE")
    yield fixture.random.uniform(0.1, 3)
    yield from _restart_server(fixture, server)


def flush_database(fixture: Fixture) -> FaultSteps:
    server = _pick_primary(fixture)
    yield [server]
    server.execute(fixture.random.choice(["FLUSHALL", "FLUSHDB"]))


def evict_keys(fixture: Fixture) -> FaultSteps:
    """As the limits state, eviction must not start while the previous policy is cached."""
    server = _pick_primary(fixture)
    yield [server]
    server.set_eviction_policy(fixture.random.choice(["volatile-lru", "volatile-ttl"]))
    yield fixture.random.choice([0.15, fixture.settings.restart_wait_s])
    for _ in range(3):
        server.evict_keys()
        yield fixture.random.uniform(0, 0.5)
    server.set_eviction_policy("noeviction")


def _switch_proxy_target(fixture: Fixture, new_server: Server) -> None:
    fixture.deployment.proxy.target = fixture.deployment.servers[0] = new_server


def replace_server(fixture: Fixture) -> FaultSteps:
    """Points the proxy to an empty server that has been up for longer than restart_wait."""
    old_server = _pick_primary(fixture)
    yield [old_server]
    new_server = fixture.start_server()
    yield fixture.settings.restart_wait_s + 1
    old_server.process.kill()
    _switch_proxy_target(fixture, new_server)
    fixture.deployment.proxy.close_connections()


def fail_over_behind_proxy(fixture: Fixture) -> FaultSteps:
    """Points the proxy to a replica that lacks recent writes. Client connections stay open."""
    old_server = _pick_primary(fixture)
    yield [old_server]
    new_server = fixture.start_server()
    new_server.execute("REPLICAOF", HOST, old_server.port)
    wait_for_replication(old_server, new_server)
    yield 0.2
    new_server.execute("REPLICAOF", "NO", "ONE")
    yield fixture.random.uniform(0.2, 1.2)
    _switch_proxy_target(fixture, new_server)
    yield 0.2
    old_server.process.kill()


def fail_over_to_stale_replica(fixture: Fixture) -> FaultSteps:
    """Kills the primary while it has writes that no replica has received."""
    primary = _pick_primary(fixture)
    replicas = _get_replicas(fixture, primary)
    yield [primary, *replicas]
    try:
        for replica in replicas:
            replica.process.suspend()
        primary.execute("CLIENT", "KILL", "TYPE", "replica")
        yield fixture.random.uniform(0.2, 1.2)
        primary.process.kill()
    finally:
        for replica in replicas:
            replica.process.resume()
    yield 6
    primary.start()


def suspend_sentinel(fixture: Fixture) -> FaultSteps:
    yield from _suspend_process(fixture, fixture.random.choice(fixture.deployment.sentinels))


def restart_sentinel(fixture: Fixture) -> FaultSteps:
    sentinel = fixture.random.choice(fixture.deployment.sentinels)
    yield [sentinel]
    yield from _restart_server(fixture, sentinel)


def force_sentinel_failover(fixture: Fixture) -> FaultSteps:
    """The old primary continues to accept writes for several seconds."""
    sentinel = fixture.random.choice(fixture.deployment.sentinels)
    yield [sentinel]
    sentinel.execute("SENTINEL", "FAILOVER", MASTER_NAME)


def force_cluster_failover(fixture: Fixture) -> FaultSteps:
    primary = _pick_primary(fixture)
    replica = fixture.random.choice(_get_replicas(fixture, primary))
    yield [primary, replica]
    options = fixture.random.choice([[], ["FORCE"]])
    fixture.log_event(f"  {options}")
    replica.execute("CLUSTER", "FAILOVER", *options)
    yield 2


def migrate_slot(fixture: Fixture) -> FaultSteps:
    """Migrates a slot that contains a lock, one key at a time. The source may lose its data."""
    source, target = _pick_primary(fixture), _pick_primary(fixture)
    locks = source.execute("KEYS", "lock:[0-9]*")
    if source is target or not locks:
        raise ServerError(f"no lock to migrate from {source} to {target}")
    slot = source.execute("CLUSTER", "KEYSLOT", fixture.random.choice(locks))
    source_id, target_id = source.execute("CLUSTER", "MYID"), target.execute("CLUSTER", "MYID")
    yield fixture.deployment.servers
    fixture.log_event(f"  slot {slot} from {source} to {target}")
    target.execute("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    source.execute("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    if fixture.random.random() < 1 / 4:
        fixture.log_event(f"  FLUSHALL on {source}")
        source.execute("FLUSHALL")
    while keys := source.execute("CLUSTER", "GETKEYSINSLOT", slot, 1):
        yield fixture.random.uniform(0, 0.5)
        source.execute("MIGRATE", HOST, target.port, keys[0], 0, 2000, "REPLACE")
    for server in (target, source):
        server.execute("CLUSTER", "SETSLOT", slot, "NODE", target_id)


# Relative weights. A restart, flush or failover is followed by restart_wait without grants.
COMMON_FAULTS: dict[Fault, int] = {
    kill_worker: 3,
    suspend_worker: 5,
    inject_network_fault: 10,
    kill_connections_and_flush_scripts: 2,
    suspend_server: 2,
    restart_empty: 1,
    restart_from_snapshot: 1,
    flush_database: 1,
    evict_keys: 2,
}
FAULTS_BY_TOPOLOGY: dict[str, dict[Fault, int]] = {
    "single": {},
    "proxy": {replace_server: 2, fail_over_behind_proxy: 2},
    "sharded": {},
    "sentinel": {
        fail_over_to_stale_replica: 1,
        force_sentinel_failover: 1,
        suspend_sentinel: 1,
        restart_sentinel: 1,
    },
    "cluster": {fail_over_to_stale_replica: 1, force_cluster_failover: 2, migrate_slot: 6},
    "quorum": {suspend_server: 3, restart_empty: 2, restart_from_snapshot: 2},
}


class FaultScheduler:
    def __init__(self, fixture: Fixture) -> None:
        self._fixture = fixture
        self._sequence = itertools.count()
        self._active_faults: list[tuple[float, int, str, list[object], FaultSteps]] = []

    def _run_step(self, description: str, targets: list[object], steps: FaultSteps) -> bool:
        """Runs the next step of a fault. Returns false if it raises ServerError."""
        try:
            due_at = time.monotonic() + next(steps)
            heapq.heappush(
                self._active_faults, (due_at, next(self._sequence), description, targets, steps)
            )
        except StopIteration:
            self._fixture.log_event(f"end of {description}")
        except ServerError as error:
            self._fixture.log_event(f"aborted {description}: {error}")
            return False
        return True

    def run_until(self, deadline: float) -> None:
        while self._active_faults and self._active_faults[0][0] <= deadline:
            due_at, _, *fault = heapq.heappop(self._active_faults)
            time.sleep(max(due_at - time.monotonic(), 0))
            self._run_step(*fault)
        time.sleep(max(deadline - time.monotonic(), 0))

    def start_fault(self, fault: Fault) -> None:
        steps = fault(self._fixture)
        with suppress(ServerError):
            targets = next(steps)
            if any(
                target in active_targets
                for target in targets
                for *_, active_targets, _ in self._active_faults
            ):
                return
            description = f"{fault.__name__} {' '.join(map(str, targets))}"
            self._fixture.log_event(description)
            if self._run_step(description, targets, steps):
                self._fixture.result.fault_counts[fault.__name__] += 1

    def finish_active_faults(self) -> None:
        while self._active_faults:
            self.run_until(self._active_faults[0][0])


def run_faults(topology: str, settings: Settings) -> RunResult:
    weights = COMMON_FAULTS | FAULTS_BY_TOPOLOGY[topology]
    with ExitStack() as cleanup:
        fixture = Fixture(topology, settings, cleanup)
        fixture.wait_for_progress()
        scheduler = FaultScheduler(fixture)
        deadline = time.monotonic() + settings.duration_s
        fault_counts = fixture.result.fault_counts
        mean_interval_s = MEAN_FAULT_INTERVAL * settings.restart_wait_s
        while time.monotonic() < deadline and fault_counts.total() < settings.max_fault_count:
            scheduler.start_fault(*fixture.random.choices(list(weights), list(weights.values())))
            interval_s = fixture.random.expovariate(1 / mean_interval_s)
            scheduler.run_until(min(time.monotonic() + interval_s, deadline))
        scheduler.finish_active_faults()
        return fixture.finish()
