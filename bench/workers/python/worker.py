"""The benchmark's Python worker. bench/README.md documents the protocol."""

import asyncio
import itertools
import sys
from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic_ns, sleep

import adapters
from adapters import Acquire, AsyncAcquire, Job

SPIN_THRESHOLD_US = 100
NXLOCK = "nxlock-python"


def delay_us(duration_us: int) -> None:
    if duration_us >= SPIN_THRESHOLD_US:
        sleep(duration_us / 1e6)
    elif duration_us:
        end_ns = monotonic_ns() + duration_us * 1000
        while monotonic_ns() < end_ns:
            pass


async def delay_task_us(duration_us: int) -> None:
    if duration_us >= SPIN_THRESHOLD_US:
        await asyncio.sleep(duration_us / 1e6)
    else:
        delay_us(duration_us)


def generate_names(job: Job, slot_index: int) -> Iterator[str]:
    prefix = job["name_prefix"]
    if path_prefix := job["name_sequence_prefix"]:
        sequence = Path(f"{path_prefix}{slot_index}").read_text().split()
        return (f"{prefix}{number}" for number in itertools.cycle(sequence))
    numbers = itertools.count(slot_index % int(job["name_count"]), int(job["name_stride"]))
    return (f"{prefix}{number}" for number in numbers)


def build_timeout_record(requested_ns: int, deadline_ns: int, slot_index: int) -> tuple[int, ...]:
    # redis-py returns early if its next attempt would be after the deadline.
    return requested_ns, max(deadline_ns, monotonic_ns()), 0, slot_index, 0


def run_thread(acquire: Acquire, job: Job, slot_index: int, deadline_ns: int) -> bytes:
    hold_us, think_us = int(job["hold_us"]), int(job["think_us"])
    names = generate_names(job, slot_index)
    records = array("q")
    while (requested_ns := monotonic_ns()) < deadline_ns:
        if not (release := acquire(next(names), (deadline_ns - requested_ns) / 1e9)):
            records.extend(build_timeout_record(requested_ns, deadline_ns, slot_index))
            break
        acquired_ns = monotonic_ns()
        delay_us(hold_us)
        records.extend((requested_ns, acquired_ns, monotonic_ns(), slot_index, 0))
        release()
        delay_us(think_us)
    return records.tobytes()


async def run_task(acquire: AsyncAcquire, job: Job, slot_index: int, deadline_ns: int) -> bytes:
    hold_us, think_us = int(job["hold_us"]), int(job["think_us"])
    names = generate_names(job, slot_index)
    records = array("q")
    while (requested_ns := monotonic_ns()) < deadline_ns:
        if not (release := await acquire(next(names), (deadline_ns - requested_ns) / 1e9)):
            records.extend(build_timeout_record(requested_ns, deadline_ns, slot_index))
            break
        acquired_ns = monotonic_ns()
        if hold_us:
            await delay_task_us(hold_us)
        records.extend((requested_ns, acquired_ns, monotonic_ns(), slot_index, 0))
        await release()
        if think_us:
            await delay_task_us(think_us)
    return records.tobytes()


def read_deadline_ns() -> int:
    print("ready", flush=True)
    return int(sys.stdin.readline())


def run_threads(job: Job, slot_indexes: range) -> list[bytes]:
    """The first slot runs on the main thread, where nxlock also handles signals."""
    open_lock = adapters.open_nxlock if job["lock"] == NXLOCK else adapters.open_peer
    with open_lock(job) as acquire, ThreadPoolExecutor(len(slot_indexes)) as executor:
        deadline_ns = read_deadline_ns()
        futures = [
            executor.submit(run_thread, acquire, job, slot_index, deadline_ns)
            for slot_index in slot_indexes[1:]
        ]
        first_log = run_thread(acquire, job, slot_indexes[0], deadline_ns)
        return [first_log, *(future.result() for future in futures)]


async def run_tasks(job: Job, slot_indexes: range) -> list[bytes]:
    open_lock = adapters.open_async_nxlock if job["lock"] == NXLOCK else adapters.open_async_peer
    async with open_lock(job) as acquire:
        deadline_ns = read_deadline_ns()
        return await asyncio.gather(
            *(run_task(acquire, job, slot_index, deadline_ns) for slot_index in slot_indexes)
        )


def run_job(job: Job) -> None:
    first_slot = int(job["first_slot"])
    slot_indexes = range(first_slot, first_slot + int(job["concurrency"]))
    if job["mode"] == "async" or job["lock"] == "redis-py-asyncio":
        logs = asyncio.run(run_tasks(job, slot_indexes))
    else:
        logs = run_threads(job, slot_indexes)
    Path(job["log_path"]).write_bytes(b"".join(logs))
    print("done", flush=True)


if __name__ == "__main__":
    for line in sys.stdin:
        run_job(dict(setting.split("=", 1) for setting in line.split()))
