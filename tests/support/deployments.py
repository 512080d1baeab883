"""Starts each topology, with short failover timeouts so that a run has many failovers."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from support.command_proxy import CommandProxy, route_by_first_key
from support.processes import HOST, SLOT_COUNT, Server, wait_until

MASTER_NAME = "main"
SETUP_TIMEOUT_S = 60


@dataclass(frozen=True)
class Deployment:
    url: str
    servers: list[Server]
    sentinels: list[Server] = field(default_factory=list)
    proxy: CommandProxy | None = None

    def build_url(self, query: str) -> str:
        base, separator, master_name = self.url.partition("#")
        return f"{base}?{query}{separator}{master_name}"

    def list_client_ports(self) -> list[int]:
        """Returns the ports that clients connect to."""
        endpoints = [self.proxy] if self.proxy else self.servers + self.sentinels
        return [endpoint.port for endpoint in endpoints]

    def list_primaries(self) -> list[Server]:
        return [server for server in self.servers if server.is_primary()]


def _join_addresses(servers: list[Server]) -> str:
    return ",".join(server.address for server in servers)


def wait_for_setup(condition: Callable[[], object], description: str) -> None:
    if not wait_until(condition, SETUP_TIMEOUT_S):
        raise RuntimeError(f"timed out after {SETUP_TIMEOUT_S} s waiting for {description}")


def wait_for_replication(primary: Server, *replicas: Server) -> None:
    """Waits until each replica has all that `primary` has written so far."""
    wait_for_setup(lambda: all(replica.has_synced() for replica in replicas), "the initial sync")
    wait_for_setup(lambda: len(primary.execute("ROLE")[2]) >= len(replicas), "online replicas")
    offset = primary.execute("ROLE")[1]
    wait_for_setup(
        lambda: all(replica.execute("ROLE")[4] >= offset for replica in replicas), "replication"
    )


def wait_for_cluster(nodes: list[Server]) -> None:
    wait_for_setup(
        lambda: all(b"state:ok" in node.execute("CLUSTER", "INFO") for node in nodes), "the Cluster"
    )


def start_replica(directory: Path, cleanup: ExitStack, primary: Server) -> Server:
    replica = Server(directory, cleanup, f"replicaof {HOST} {primary.port}")
    wait_for_replication(primary, replica)
    return replica


def start_single(directory: Path, cleanup: ExitStack) -> Deployment:
    server = Server(directory, cleanup)
    return Deployment(f"redis://{server.address}", [server])


def start_proxy(directory: Path, cleanup: ExitStack) -> Deployment:
    """One server behind a proxy whose target can change."""
    server = Server(directory, cleanup)
    proxy = CommandProxy(cleanup, server)
    return Deployment(f"redis://{proxy.address}", [server], proxy=proxy)


def start_sharded(directory: Path, cleanup: ExitStack) -> Deployment:
    """Two independent servers behind a proxy that routes a script by its first key."""
    shards = [Server(directory, cleanup) for _ in range(2)]
    proxy = CommandProxy(cleanup, shards[0])
    proxy.route_command = lambda arguments: route_by_first_key(arguments, shards)
    return Deployment(f"redis://{proxy.address}", shards, proxy=proxy)


def start_quorum(directory: Path, cleanup: ExitStack) -> Deployment:
    servers = [Server(directory, cleanup) for _ in range(3)]
    return Deployment(f"redis-quorum://{_join_addresses(servers)}", servers)


def start_sentinel(directory: Path, cleanup: ExitStack, replica_count: int = 2) -> Deployment:
    primary = Server(directory, cleanup)
    replicas = [start_replica(directory, cleanup, primary) for _ in range(replica_count)]
    config_lines = [
        f"sentinel monitor {MASTER_NAME} {HOST} {primary.port} 2",
        f"sentinel down-after-milliseconds {MASTER_NAME} 2000",
        f"sentinel failover-timeout {MASTER_NAME} 5000",
    ]
    sentinels = [Server(directory, cleanup, *config_lines, sentinel=True) for _ in range(3)]
    wait_for_setup(
        lambda: all(
            len(sentinel.execute("SENTINEL", "SENTINELS", MASTER_NAME)) == 2
            for sentinel in sentinels
        ),
        "the Sentinels to discover each other",
    )
    url = f"redis-sentinel://{_join_addresses(sentinels)}#{MASTER_NAME}"
    return Deployment(url, [primary, *replicas], sentinels)


def get_shard_slots(shard_index: int, shard_count: int) -> range:
    return range(
        SLOT_COUNT * shard_index // shard_count, SLOT_COUNT * (shard_index + 1) // shard_count
    )


def migrate_slot(source: Server, target: Server, slot: int) -> None:
    source_id, target_id = source.execute("CLUSTER", "MYID"), target.execute("CLUSTER", "MYID")
    target.execute("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    source.execute("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    while keys := source.execute("CLUSTER", "GETKEYSINSLOT", slot, 100):
        source.execute("MIGRATE", HOST, target.port, "", 0, 2000, "REPLACE", "KEYS", *keys)
    for server in (target, source):
        server.execute("CLUSTER", "SETSLOT", slot, "NODE", target_id)


def start_cluster(
    directory: Path, cleanup: ExitStack, shard_count: int = 3, has_replicas: bool = True
) -> Deployment:
    """`servers` has the primaries in slot order, followed by their replicas."""
    node_count = shard_count * (2 if has_replicas else 1)
    nodes = [
        Server(directory, cleanup, "cluster-node-timeout 3000", cluster=True)
        for _ in range(node_count)
    ]
    primaries, replicas = nodes[:shard_count], nodes[shard_count:]
    for index, node in enumerate(primaries):
        node.execute("CLUSTER", "ADDSLOTS", *get_shard_slots(index, shard_count))
    for index, node in enumerate(nodes):
        node.execute("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
    for node in nodes[1:]:
        node.execute("CLUSTER", "MEET", HOST, nodes[0].port)
    wait_for_cluster(nodes)
    for primary, replica in zip(primaries, replicas, strict=False):
        replica.execute("CLUSTER", "REPLICATE", primary.execute("CLUSTER", "MYID"))
    for primary, replica in zip(primaries, replicas, strict=False):
        wait_for_replication(primary, replica)
    return Deployment(f"redis://{nodes[0].address}", nodes)


TOPOLOGIES = {
    "single": start_single,
    "proxy": start_proxy,
    "sharded": start_sharded,
    "sentinel": start_sentinel,
    "cluster": start_cluster,
    "quorum": start_quorum,
}
