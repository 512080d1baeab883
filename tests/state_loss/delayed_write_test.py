"""A write is delayed past the close of its connection, and arrives after a later write."""

from contextlib import contextmanager

from holders import acquire_ticket, begin_once
from support.command_proxy import SCRIPT_COMMANDS, CommandProxy
from support.deployments import wait_for_setup
from support.library_client import WAIT_MS
from support.processes import ServerError
from support.scenario import run_in, run_scenarios

LONG_DURATION_MS = 600_000
KEY = "data:balance"


class DelayingClient:
    """A client of a single server or a Cluster of one shard, behind a proxy."""

    def __init__(self, scenario):
        self.server = scenario.servers[0]
        self._proxy = CommandProxy(scenario.cleanup, self.server)
        if "cluster" in scenario.topology:
            self.server.execute("CONFIG", "SET", "cluster-announce-port", self._proxy.port)
        self.client = scenario.open_client(scenario.build_url(self._proxy.address))

    @contextmanager
    def delay_call(self, pattern, command, name="", **arguments):
        """Makes a call, and withholds its first script that contains `pattern` until the block
        ends. The client may retry it. The script must already be in the server's cache."""
        delayed_commands = []

        def route_command(words):
            is_match = words[0] in SCRIPT_COMMANDS and pattern.encode() in b" ".join(words[2:])
            if is_match and not delayed_commands:
                delayed_commands.append(words)
                raise ConnectionError("the request is delayed")

        self._proxy.route_command = route_command
        self.client.try_call(command, name, **arguments).expect("ok", "unknown", "unavailable")
        assert delayed_commands, f"no script contains {pattern!r}"
        self.client.call("release", lock=self.client.acquire("reconnect"))
        yield
        try:
            self.server.execute(*delayed_commands[0])
        except ServerError as error:
            assert "NOSCRIPT" not in str(error)


def check_fenced_set(fixture, client):
    lock = client.acquire("account")
    client.call("fenced_set", KEY, lock=lock, text="initial")
    with fixture.delay_call("older", "fenced_set", KEY, lock=lock, text="older"):
        client.call("fenced_set", KEY, lock=lock, text="newer")
    assert fixture.server.execute("GET", KEY) == b"newer"


def check_fenced_delete(fixture, client):
    lock = client.acquire("account")
    client.call("fenced_set", KEY, lock=lock, text="initial")
    with fixture.delay_call(KEY, "fenced_delete", KEY, lock=lock):
        client.call("fenced_set", KEY, lock=lock, text="newer")
    assert fixture.server.execute("GET", KEY) == b"newer"


def check_update(fixture, client):
    """The key returns to the value that the delayed write expects."""
    client.call("update", KEY, text="initial")
    with fixture.delay_call("older", "update", KEY, text="older"):
        client.call("update", KEY, text="newer")
        client.call("update", KEY, text="initial")
    assert fixture.server.execute("GET", KEY) == b"initial"


def put_value(client, text):
    client.call("cached_put", lock=client.acquire("page"), text=text, duration_ms=LONG_DURATION_MS)


def check_cached_put(fixture, client):
    put_value(client, "initial")
    arguments = {"lock": client.acquire("page"), "text": "older", "duration_ms": LONG_DURATION_MS}
    with fixture.delay_call("older", "cached_put", **arguments):
        put_value(client, "newer")
    assert client.call("cached_get", "page").text == "newer"


def check_cached_invalidate(fixture, client):
    put_value(client, "initial")
    client.call("cached_invalidate", "page")
    with fixture.delay_call("page", "cached_invalidate", "page"):
        put_value(client, "newer")
    assert client.call("cached_get", "page").text == "newer"


def check_once_commit(fixture, client):
    """A commit writes its marker if the name is free, as it is after `break --now`."""
    (lock,) = begin_once(client, "invoice", LONG_DURATION_MS)
    with fixture.delay_call("invoice", "once_commit", lock=lock):
        client.call("break", "invoice", text="now")
    client.call("once_begin", "invoice", duration_ms=LONG_DURATION_MS)


def check_break(fixture, client, mode=""):
    client.call("break", "job", text=mode)
    with fixture.delay_call("job", "break", "job", text=mode):
        ticket = acquire_ticket(client, "job", LONG_DURATION_MS)
    client.call("ticket_extend", "job", text=ticket.text, duration_ms=LONG_DURATION_MS)


def check_break_now(fixture, client):
    check_break(fixture, client, "now")


def check_ticket_acquire(fixture, client):
    arguments = {"wait_ms": WAIT_MS, "duration_ms": LONG_DURATION_MS}
    with fixture.delay_call("deploy", "ticket_acquire", "deploy", **arguments):
        client.call("break", "deploy", text="now")
    client.call("acquire", "deploy")


CHECKS = [
    check_fenced_set,
    check_fenced_delete,
    check_update,
    check_cached_put,
    check_cached_invalidate,
    check_once_commit,
    check_break,
    check_break_now,
    check_ticket_acquire,
]


@run_in("single", "replicated_cluster", users=["app"], formats=["string"], check=CHECKS)
def test_delayed_write(scenario, check):
    fixture = DelayingClient(scenario)
    check(fixture, fixture.client)


@run_in(
    "single",
    users=["default"],
    formats=["redisson"],
    restart_wait_ms=0,
    check=[check for check in CHECKS if check is not check_once_commit],
)
def test_delayed_write_without_epochs(scenario, check):
    test_delayed_write(scenario, check)


@run_in("single", users=["app"])
def test_late_renewal_does_not_restore_an_ended_hold(scenario):
    """It arrives after a flush and its restart delay, from a client that has not reconnected."""
    (server,) = scenario.servers
    proxy, renewals = CommandProxy(scenario.cleanup, server), []
    contender = scenario.open_client()
    holder = scenario.open_client(scenario.build_url(proxy.address))
    holder.acquire("job")

    def record_script(words):
        if words[0] in SCRIPT_COMMANDS and any(b"job" in word for word in words[2:]):
            renewals.append(words)

    proxy.route_command = record_script
    wait_for_setup(lambda: renewals, "a renewal")
    holder.process.suspend()
    server.execute("FLUSHALL")
    contender.call("release", lock=contender.acquire("job"))
    server.execute(*renewals[0])
    contender.call("acquire", "job")


if __name__ == "__main__":
    run_scenarios()
