"""The static types of the methods that both clients share. Only mypy uses this file."""

from typing import assert_type

import nxlock
import nxlock.asyncio


def check_blocking_client(client: nxlock.Client) -> None:
    @client.cached(lambda number: f"square:{number}", ttl=60)
    def square(number: int) -> int:
        return number**2

    assert_type(square(2), int)
    assert_type(client.cached("a", bytes, ttl=60), bytes)
    assert_type(client.try_acquire("a", shared=True), nxlock.Lock | None)
    assert_type(client.watch_holder("a"), nxlock.HolderWatch)
    assert_type(client.inspect(name="a"), nxlock.State)
    with client.once("a", window=1) as lock:
        assert_type(lock, nxlock.OnceLock)
        assert_type(lock.extend(1), None)
    client.try_acquire("a", shared="yes")  # type: ignore[arg-type]
    client.begin_once("a", window=1, permits=2)  # type: ignore[call-arg]


async def check_asyncio_client(client: nxlock.asyncio.Client) -> None:
    @client.cached("a", ttl=60)
    async def load_value() -> bytes:
        return b""

    assert_type(await load_value(), bytes)
    assert_type(await client.cached("a", load_value, ttl=60), bytes)
    assert_type(await client.begin_once("a", window=1), nxlock.asyncio.OnceLock)
    assert_type(await client.watch_holder("a"), nxlock.asyncio.HolderWatch)
    async with client.lock("a") as lock:
        assert_type(lock, nxlock.asyncio.Lock)
        await lock.downgrade()
    client.invalidate("a")  # type: ignore[unused-coroutine]
