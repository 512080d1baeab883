import ctypes
import gc
import logging
import math
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import nxlock
import pytest
from nxlock.testing import wait_until


def test_lock_excludes_and_fences_increase(client):
    with client.lock("a", timeout=2, label="first") as first, nxlock.Client() as other:
        assert first.is_held and first.remaining > 0 and first.loss is None
        with pytest.raises(nxlock.BusyError) as busy:
            other.acquire("a", timedelta(milliseconds=300))
        assert busy.value.remaining > 0
        assert other.counters.busy == 1
        assert other.try_acquire("a") is None
        assert other.inspect("a").holders[0].label == "first"
        assert [state.name for state in other.list_locks()] == ["a"]
    assert not first.is_held
    with client.lock("a") as second:
        assert second.fence > first.fence


def test_lock_kinds(client):
    with client.lock("r", shared=True), client.lock("r", 0, shared=True):
        assert client.inspect("r").holder_count == 2
    with client.lock("s", permits=3, weight=2), client.lock("s", 0, permits=3):
        assert client.try_acquire("s", permits=3) is None
        assert client.inspect("s").used_permits == 3
    with client.lock(["x", "y"]) as lock:
        assert lock.get_fence("y") and client.try_acquire("y") is None
    with client.lock("f", lease=5, renew=False) as lock:
        lock.extend(9)
        lock.set_label("new")
        assert lock.remaining > 5 and client.inspect("f").holders[0].label == "new"
    with client.lock("d") as lock:
        lock.downgrade()
        assert client.inspect("d").kind == "shared"


def test_retained_lock_is_released_on_request(client):
    with client.lock("a", retain=60) as lock:
        fence = lock.fence
    with nxlock.Client() as other:
        assert other.try_acquire("a") is None
        with other.lock("a", timeout=5) as lock:
            assert lock.fence > fence
    with pytest.raises(nxlock.InvalidError, match="retain_ms"):
        client.acquire("a", retain=1, shared=True)


def test_reentry_is_by_thread(client):
    with client.lock("a", reentrant=True) as outer, client.lock("a", 1, reentrant=True) as inner:
        assert inner.fence == outer.fence and inner.reentry_count == 2
        with ThreadPoolExecutor() as executor:
            assert executor.submit(client.try_acquire, "a", reentrant=True).result() is None


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("a\0b", {}, nxlock.InvalidError, "NUL"),
        (["a", "b\0"], {}, nxlock.InvalidError, "NUL"),
        ("a", {"label": "\0"}, nxlock.InvalidError, "label"),
        ("", {}, nxlock.InvalidError, "name"),
        (b"a", {}, TypeError, "bytes"),
        ("a", {"timeout": -1}, ValueError, "timeout"),
        ("a", {"timeout": math.nan}, ValueError, "timeout"),
        ("a", {"timeout": "1"}, TypeError, "timeout"),
        ("a", {"lease": 0}, ValueError, "lease"),
        ("a", {"permits": 0}, ValueError, "permits"),
        ("a", {"blocking": False}, TypeError, "blocking"),
    ],
)
def test_invalid_argument_is_rejected(client, name, options, error, message):
    with pytest.raises(error, match=message):
        client.acquire(name, **options)


@pytest.mark.parametrize("method", ["inspect", "watch_holder", "break_lock", "get_history"])
def test_inspection_names_a_wrong_argument(client, method):
    with pytest.raises(TypeError, match="name must be str, not NoneType"):
        getattr(client, method)(None)


def test_url_must_be_text():
    with pytest.raises(TypeError, match="url must be str"):
        nxlock.Client(b"unix:///nonexistent")


def test_finalizer_of_a_released_lock_runs_no_python_code(client):
    """Python code runs signal handlers, and a finalizer discards their exceptions."""
    lock = client.acquire("a")
    lock.release()
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    del lock
    sys.setprofile(None)
    assert "call" not in events


def test_loss_runs_callback_logs_and_raises_on_exit(client, nxlock_server, caplog):
    losses = queue.Queue()
    with pytest.raises(nxlock.LostError), client.lock("a", lease=1, on_lost=losses.put) as lock:
        nxlock_server.revoke(lock)
        assert losses.get(timeout=30) is lock and not lock.is_held
    wait_until(lambda: any(r.levelno == logging.WARNING for r in caplog.records), "a log record")


def test_loss_does_not_replace_the_exception_of_the_block(client, nxlock_server):
    with pytest.raises(KeyError) as raised, client.lock("a"):
        nxlock_server.revoke("a")
        raise KeyError
    assert raised.value.__notes__


def test_outage_loses_the_lock(client, nxlock_server):
    lock = client.acquire("a", lease=1)
    with pytest.raises(nxlock.LostError), lock, nxlock_server.pause():
        wait_until(lambda: lock.loss is nxlock.Loss.UNCONFIRMED, "the loss")


def test_renewal_continues_while_the_gil_is_held(client):
    with client.lock("a", lease=1) as lock:
        ctypes.PyDLL(None).usleep(1_500_000)  # PyDLL does not release the GIL.
        assert lock.is_held


def test_close_ends_a_wait_on_another_thread(client, wait_for_waiters):
    other = nxlock.Client()
    with client.lock("a"), ThreadPoolExecutor() as executor:
        wait = executor.submit(other.acquire, "a")
        wait_for_waiters("a", 1)
        other.close()
        assert isinstance(wait.exception(), nxlock.ClosedError)
    with pytest.raises(nxlock.ClosedError):
        other.acquire("a")


def test_lock_keeps_its_client_alive_and_is_released_when_collected(client):
    lock = nxlock.Client().acquire("a")
    gc.collect()
    assert lock.is_held
    with pytest.warns(ResourceWarning):
        del lock
    client.acquire("a", 5).release()


def test_ticket(client):
    with nxlock.Client() as other:
        ticket = other.acquire_ticket("a", 1, lease=30)
    client.extend_ticket(ticket, 40)
    with client.hold_ticket(ticket) as lock:
        assert lock.fence == ticket.fence
    client.release_ticket(ticket)
    with pytest.raises(nxlock.LostError):
        client.release_ticket(ticket)


def test_once_commits_only_after_success(client):
    @client.once(lambda number: f"order:{number}", window=60)
    def invert(number):
        return 1 / number

    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            invert(0)
    assert invert(1) == 1
    with pytest.raises(nxlock.DoneError):
        invert(1)
    with client.once("tick", every=3600), pytest.raises(nxlock.BusyError):
        client.begin_once("tick", every=3600)


def test_cached_loads_once_and_releases_after_an_exception(client):
    with pytest.raises(ZeroDivisionError):
        client.cached("a", lambda: 1 / 0, ttl=60)
    assert client.cached("a", lambda: b"", ttl=60, timeout=0) == b""
    assert client.cached("a", pytest.fail, ttl=60) == b""
    client.invalidate("a")
    assert client.cached("a", lambda: b"\0new", ttl=60) == b"\0new"

    calls = []

    @client.cached(lambda number: f"square:{number}", ttl=60)
    def square(number):
        calls.append(number)
        return {"value": number**2}

    assert [square(n)["value"] for n in (2, 3, 2)] == [4, 9, 4] and calls == [2, 3]


def test_cached_returns_the_stale_value_after_a_failed_load(client):
    failures = []

    def fail_load():
        failures.append(1)
        raise OSError

    client.cached("a", lambda: b"old", ttl=0.001, stale=60)
    while not failures:
        assert client.cached("a", fail_load, ttl=60, stale=60) == b"old"


def test_decorator_rejects_a_coroutine_function(client):
    async def run_later():
        pass

    with pytest.raises(TypeError, match="after the release"):
        client.lock("a")(run_later)


def test_update_and_fenced_keys(client):
    client.update("k", lambda old: (old or b"") + b"x")
    with pytest.raises(ZeroDivisionError):
        client.update("k", lambda old: 1 / 0)
    assert client.fenced_get("k", 5) == b"x"
    with pytest.raises(nxlock.LostError):
        client.fenced_set("k", 4, b"late")
    client.fenced_delete("k", 5)
    assert client.fenced_get("k", 5) is None


def test_events_and_history(client):
    events = []
    with nxlock.Client(on_event=events.append) as other, other.lock("a", 1):
        pass
    assert [(event.type, event.name) for event in events] == [("acquire", "a"), ("release", "a")]
    with pytest.raises(nxlock.LostError), client.lock("a"):
        client.break_lock("a", now=True, reason="maintenance")
        assert client.get_history("a")[0].reason == "maintenance"


def test_doctor_reports_the_server(client):
    report = client.run_doctor()
    (server,) = report.servers
    assert report.topology == "single" and report.lock_error is None
    assert server.eviction_policy == "noeviction" and 0 <= server.round_trip < 30
    assert server.epoch_id is None  # The fixture has restart_wait=0.
    assert "holds" in {guarantee.verdict for guarantee in report.guarantees}


def test_stop_iteration_from_a_loader_propagates(client):
    with pytest.raises(StopIteration):
        client.cached("a", lambda: next(iter(())), ttl=60)


def test_get_credentials_failure_aborts_the_open(nxlock_server):
    with pytest.raises(nxlock.AbortedError):
        nxlock.Client(get_credentials=lambda url_index: 1 / 0)


def test_watch_follows_the_leader_until_the_client_closes(client):
    with nxlock.Client() as follower:
        watch = follower.watch_holder("leader")
        assert next(watch) is None and watch.error is None
        with client.lock("leader", label="first") as lock:
            assert next(watch).label == "first"
            lock.set_label("second")
            assert next(watch).label == "second"
        assert next(watch) is None
    assert list(watch) == []
