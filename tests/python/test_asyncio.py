import asyncio
import functools
import inspect
import time
from unittest import mock

import nxlock
import pytest


def run_in_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 60))

    return run


def stall_loop(seconds):
    time.sleep(seconds)


def test_clients_have_the_same_methods():
    for name, method in inspect.getmembers(nxlock.Client, inspect.isfunction):
        if not name.startswith("_"):
            actual = inspect.signature(getattr(nxlock.asyncio.Client, name))
            assert list(actual.parameters) == list(inspect.signature(method).parameters)


def test_only_asyncio_methods_are_mocked_as_coroutine_functions():
    assert not isinstance(mock.Mock(nxlock.Client).inspect, mock.AsyncMock)
    assert isinstance(mock.Mock(nxlock.asyncio.Client).inspect, mock.AsyncMock)


@run_in_loop
async def test_tasks_exclude_each_other(nxlock_server):
    client = nxlock.asyncio.Client()
    fences = []

    async def record_fence():
        async with client.lock("a", reentrant=True) as lock:
            fences.append(lock.fence)
            async with client.lock("a", 0, reentrant=True):
                await asyncio.sleep(0)
            assert fences[-1] == lock.fence

    await asyncio.gather(*(record_fence() for _ in range(50)))
    assert fences == sorted(set(fences)) and len(fences) == 50
    await client.close()


@run_in_loop
async def test_child_task_does_not_reenter(nxlock_server):
    async with nxlock.asyncio.Client() as client, client.lock("a", reentrant=True):
        assert await asyncio.create_task(client.try_acquire("a", reentrant=True)) is None


@run_in_loop
async def test_cancellation_removes_the_queue_entry(client, wait_for_waiters):
    async with nxlock.asyncio.Client() as other:
        with client.lock("a"):
            task = asyncio.create_task(other.acquire("a"))
            await asyncio.to_thread(wait_for_waiters, "a", 1)
            task.cancel()
            await asyncio.to_thread(wait_for_waiters, "a", 0)
        client.acquire("a", 0).release()


@pytest.mark.parametrize("method", ["acquire", "acquire_ticket"])
@run_in_loop
async def test_cancellation_at_any_step_leaks_no_lock(nxlock_server, method):
    async with nxlock.asyncio.Client() as client:
        for step_count in range(1, 7):
            task = asyncio.create_task(getattr(client, method)(f"a{step_count}", lease=100))
            for _ in range(step_count):
                await asyncio.sleep(0)
                stall_loop(0.02)  # lets the grant arrive between two iterations of the loop
            if not task.cancel():
                break
            await asyncio.wait([task])
            await (await client.acquire(f"a{step_count}", 5)).release()


@run_in_loop
async def test_loss_is_awaitable(nxlock_server):
    losses = []
    async with nxlock.asyncio.Client() as client:
        with pytest.raises(nxlock.LostError):
            async with client.lock("a", lease=1, on_lost=losses.append) as lock:
                stall_loop(1.5)  # longer than the lease
                assert lock.is_held
                nxlock_server.revoke(lock)
                assert await lock.wait_lost() is nxlock.Loss.GONE
    assert losses == [lock]


@run_in_loop
async def test_close_ends_waits(nxlock_server):
    client = nxlock.asyncio.Client()
    lock = await client.acquire("a")
    wait, loss = asyncio.create_task(client.acquire("a")), asyncio.create_task(lock.wait_lost())
    await asyncio.sleep(0)
    await client.close()
    with pytest.raises(nxlock.ClosedError):
        await wait
    assert await loss is nxlock.Loss.CLOSED
    with pytest.raises(nxlock.LostError):
        await lock.release()


def test_client_works_in_successive_loops(nxlock_server):
    client = nxlock.asyncio.Client()
    asyncio.run(asyncio.run(client.acquire("a")).release())
    assert asyncio.run(client.inspect("a")).kind == "free"


@run_in_loop
async def test_recipes(nxlock_server):
    client = nxlock.asyncio.Client()
    calls = []

    @client.cached("value", ttl=60)
    async def load_value():
        calls.append(1)
        await asyncio.sleep(0.01)
        return [1]

    @client.once("job", window=60)
    async def run_job():
        return "result"

    assert await asyncio.gather(*(load_value() for _ in range(20))) == [[1]] * 20 and calls == [1]
    assert await run_job() == "result"
    with pytest.raises(nxlock.DoneError):
        await run_job()
    await client.fenced_set("k", 1, b"a")
    await client.update("k", lambda old: old + b"b")
    with pytest.raises(ZeroDivisionError):
        await client.update("k", lambda old: 1 / 0)
    assert await client.fenced_get("k", 1) == b"ab"
    ticket = await client.acquire_ticket("t", lease=30)
    await client.extend_ticket(ticket, 40)
    await (await client.hold_ticket(ticket)).release()
    await client.release_ticket(ticket)
    await client.close()


@run_in_loop
async def test_watch_follows_the_leader(nxlock_server):
    async with nxlock.asyncio.Client() as client:
        async with await client.watch_holder("leader") as watch:
            assert await anext(watch) is None
        assert [holder async for holder in watch] == []
        watch = await client.watch_holder("leader")
        assert await anext(watch) is None
        async with client.lock("leader", label="address"):
            assert (await anext(watch)).label == "address"
    assert [holder async for holder in watch] == []


@run_in_loop
async def test_writer_task_waits_for_a_reader_task(nxlock_server):
    async with nxlock.asyncio.Client() as client, client.lock("a", shared=True):
        assert await asyncio.create_task(client.try_acquire("a")) is None
