# mypy: disable-error-code="import-not-found,import-untyped"
"""One adapter for each Python lock. It connects, and yields a function that acquires a name.

That function takes the name and a timeout in seconds. It returns the release function, or None
after the timeout.
"""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import redis
import redis.asyncio
lazy import nxlock.asyncio
lazy import pottery
lazy import redis_lock

type Job = dict[str, str]
type Release = Callable[[], object]
type Acquire = Callable[[str, float], Release | None]
type AsyncRelease = Callable[[], Awaitable[object]]
type AsyncAcquire = Callable[[str, float], Awaitable[AsyncRelease | None]]

LEASE_S = 10
DEFAULT_POLL_S = 0.1  # of redis-py


def get_poll_seconds(job: Job) -> float:
    return int(job["poll_ms"]) / 1000 or DEFAULT_POLL_S


@contextmanager
def open_nxlock(job: Job) -> Iterator[Acquire]:
    def acquire(name: str, timeout: float) -> Release | None:
        try:
            return client.acquire(name, timeout).release
        except nxlock.BusyError:
            return None

    with nxlock.Client(job["url"]) as client:
        yield acquire


@asynccontextmanager
async def open_async_nxlock(job: Job) -> AsyncIterator[AsyncAcquire]:
    async def acquire(name: str, timeout: float) -> AsyncRelease | None:
        try:
            return (await client.acquire(name, timeout)).release
        except nxlock.BusyError:
            return None

    async with nxlock.asyncio.Client(job["url"]) as client:
        yield acquire


@contextmanager
def open_peer(job: Job) -> Iterator[Acquire]:
    poll_s = get_poll_seconds(job)

    def acquire_redis_py(name: str, timeout: float) -> Release | None:
        lock = client.lock(name, timeout=LEASE_S, sleep=poll_s)
        return lock.release if lock.acquire(blocking_timeout=timeout) else None

    def acquire_redis_lock(name: str, timeout: float) -> Release | None:
        lock = redis_lock.Lock(client, name, expire=LEASE_S)
        # It accepts only whole seconds, up to the lease.
        return lock.release if lock.acquire(timeout=min(math.ceil(timeout), LEASE_S)) else None

    def acquire_pottery(name: str, timeout: float) -> Release | None:
        lock = pottery.Redlock(key=name, masters={client}, auto_release_time=LEASE_S)
        return lock.release if lock.acquire(timeout=timeout) else None

    concurrency = int(job["concurrency"])
    with redis.Redis.from_url(job["url"], max_connections=concurrency) as client:
        pool = client.connection_pool
        for connection in [pool.get_connection() for _ in range(concurrency)]:
            pool.release(connection)
        yield {
            "redis-py": acquire_redis_py,
            "python-redis-lock": acquire_redis_lock,
            "pottery": acquire_pottery,
        }[job["lock"]]


@asynccontextmanager
async def open_async_peer(job: Job) -> AsyncIterator[AsyncAcquire]:
    poll_s = get_poll_seconds(job)

    async def acquire_redis_py(name: str, timeout: float) -> AsyncRelease | None:
        lock = client.lock(name, timeout=LEASE_S, sleep=poll_s)
        return lock.release if await lock.acquire(blocking_timeout=timeout) else None

    async def acquire_pottery(name: str, timeout: float) -> AsyncRelease | None:
        lock = pottery.AIORedlock(key=name, masters={client}, auto_release_time=LEASE_S)
        return lock.release if await lock.acquire(timeout=timeout) else None

    concurrency = int(job["concurrency"])
    async with redis.asyncio.Redis.from_url(job["url"], max_connections=concurrency) as client:
        pool = client.connection_pool
        for connection in [await pool.get_connection() for _ in range(concurrency)]:
            await pool.release(connection)
        yield acquire_pottery if job["lock"] == "pottery" else acquire_redis_py
