"""Runs test functions concurrently, each in several variants and on its own servers.

A test program registers functions with @run_in() and ends in run_scenarios(). Its arguments are
regular expressions, all of which must match the name of a scenario for it to run.
"""

import functools
import itertools
import os
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from support import deployments
from support.library_client import WAIT_MS, LibraryClient, Reply
from support.processes import Server, get_server_major_version

# Scenarios mostly wait for restart delays and leases, so this exceeds the core count.
CONCURRENT_SCENARIO_COUNT = 8
FORMATS = ("string", "redisson")
# "app" is denied INFO.
USERS = ("default", "app")
TOPOLOGIES = deployments.TOPOLOGIES | {
    "sentinel": functools.partial(deployments.start_sentinel, replica_count=1),
    "cluster": functools.partial(deployments.start_cluster, shard_count=2, has_replicas=False),
    "replicated_cluster": functools.partial(deployments.start_cluster, shard_count=1),
}
# The rules that version 0.1 documents. They must remain sufficient.
RELEASED_ACL_RULES = (
    "on >secret ~lock:* resetchannels &lock:* -@all +hello +ping +select +eval +evalsha +time +type"
    " +exists +get +mget +getrange +strlen +set +del +pttl +pexpire +pexpireat +zadd +zrem +zcard"
    " +zscore +zmscore +zrange +zrangebyscore +zremrangebyscore +publish +subscribe +unsubscribe"
    " +pubsub"
)
RELEASED_CLUSTER_ACL_RULES = " +asking +cluster|slots +cluster|nodes"
RELEASED_SHARDED_PUBSUB_ACL_RULES = " +spublish +ssubscribe +sunsubscribe"

_scenarios: dict[str, Callable[[], None]] = {}


class Scenario:
    """A running deployment, and the settings of its clients."""

    def __init__(
        self,
        cleanup: ExitStack,
        topology: str,
        record_format: str,
        user: str,
        restart_wait_ms: int = 2000,
    ) -> None:
        self.cleanup = cleanup
        self.topology = topology
        self.record_format = record_format
        self.user = user
        self.restart_wait_ms = restart_wait_ms
        self.directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.deployment = TOPOLOGIES[topology](self.directory, cleanup)
        self.servers = self.deployment.servers
        self.proxy = self.deployment.proxy
        for server in self.servers:
            self._create_user(server)

    def _create_user(self, server: Server) -> Server:
        rules = RELEASED_ACL_RULES + " ~data:* +wait"
        if "cluster" in self.topology:
            rules += RELEASED_CLUSTER_ACL_RULES
            rules += RELEASED_SHARDED_PUBSUB_ACL_RULES * (get_server_major_version() >= 7)
        if self.record_format == "redisson":
            rules = "on >secret ~* &* +@all -info -config -role"
        server.create_user("app", rules)
        return server

    def start_server(self, *config_lines: str) -> Server:
        return self._create_user(Server(self.directory, self.cleanup, *config_lines))

    def start_replica(self, primary: Server) -> Server:
        return self._create_user(deployments.start_replica(self.directory, self.cleanup, primary))

    def build_url(self, address: str = "", **query: object) -> str:
        """Returns the URL of the deployment, or of the server at `address`."""
        query = {"restart_wait": f"{self.restart_wait_ms}ms", "format": self.record_format} | query
        deployment = (
            deployments.Deployment(f"redis://{address}", []) if address else self.deployment
        )
        url = deployment.build_url("&".join(f"{key}={value}" for key, value in query.items()))
        return url if self.user == "default" else url.replace("://", f"://{self.user}:secret@")

    def start_client(self, url: str = "", program: str = "") -> LibraryClient:
        """Returns a client that is not open yet."""
        return LibraryClient(self.directory, self.cleanup, url or self.build_url(), program)

    def open_client(self, url: str = "", program: str = "") -> LibraryClient:
        """Returns a client for which the first restart delay has ended on every shard."""
        client = self.start_client(url, program)
        client.call("open")
        names = ",".join(f"warm-up-{index}" for index in range(8))
        client.call("release", lock=client.acquire(names))
        return client

    def set_eviction_policy(self, policy: str) -> None:
        for server in self.servers:
            server.set_eviction_policy(policy)

    def evict_keys(self) -> None:
        for server in self.deployment.list_primaries():
            server.evict_keys()

    def sleep(self, restart_wait_multiple: float) -> None:
        """For tests in which the passing of time is the input."""
        time.sleep(restart_wait_multiple * self.restart_wait_ms / 1000)


def enqueue_waiter(client: LibraryClient, name: str, **arguments) -> Future[Reply]:
    """Starts an acquire, and returns once it is in the lock's queue."""
    waiter_count = client.call("inspect", name).number
    future = client.submit("acquire", name, wait_ms=WAIT_MS, **arguments)
    deployments.wait_for_setup(
        lambda: future.done() or client.call("inspect", name).number > waiter_count,
        f"a queue entry for {name}",
    )
    assert not future.done(), f"expected a wait, got {future.result()}"
    return future


def _run_variant(function, settings: tuple, arguments: tuple) -> None:
    with ExitStack() as cleanup:
        function(Scenario(cleanup, *settings), *arguments)


def _select_variants(variants: list[tuple[str, str]]) -> list[tuple[str, str]]:
    match os.environ.get("NXL_VARIANTS", "all"):
        case "all":
            return variants
        case "one":
            return [variants[len(_scenarios) % len(variants)]]
        case value:
            sys.exit(f'NXL_VARIANTS must be "all" or "one", not "{value}"')


def run_in(*topologies: str, formats=FORMATS, users=USERS, restart_wait_ms=2000, **parameters):
    """Registers function(scenario, *values) for each topology and combination of `parameters`.

    The first topology runs with every combination of `formats` and `users`. The others run with
    each user once, in alternating formats; a quorum supports only the string format. With
    NXL_VARIANTS=one, each topology runs one of those variants, chosen in rotation.
    """

    def register_function(function):
        rotating_formats = itertools.cycle(formats)
        for topology, arguments in itertools.product(
            topologies, itertools.product(*parameters.values())
        ):
            variants = itertools.product(formats, users)
            if topology == "quorum":
                variants = itertools.product(["string"], users)
            elif topology != topologies[0]:
                variants = [(next(rotating_formats), user) for user in users]
                next(rotating_formats)
            for variant in _select_variants(list(variants)):
                labels = [getattr(value, "__name__", str(value)) for value in arguments]
                name = "/".join([function.__name__, *labels, topology, *variant])
                settings = (topology, *variant, restart_wait_ms)
                _scenarios[name] = functools.partial(_run_variant, function, settings, arguments)
        return function

    return register_function


def _run_and_report(name: str) -> bool:
    started_at = time.monotonic()
    try:
        _scenarios[name]()
    except Exception as error:  # noqa: BLE001 - the other scenarios continue
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)[2:]
            if "/tests/" in frame.filename
        ]
        locations = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        print(f"FAIL {name}: {error!r}\n     {locations}\n", end="", flush=True)
        return False
    print(f"ok   {name} ({time.monotonic() - started_at:.0f} s)\n", end="", flush=True)
    return True


def run_scenarios() -> None:
    names = [name for name in _scenarios if all(re.search(p, name) for p in sys.argv[1:])]
    with ThreadPoolExecutor(CONCURRENT_SCENARIO_COUNT) as pool:
        passed_count = sum(pool.map(_run_and_report, names))
    print(f"{passed_count} of {len(names)} scenarios passed")
    sys.exit(not names or passed_count < len(names))
