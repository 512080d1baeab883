"""C, C++, Python and the command contend for one name."""

import os
import sys

BLOCKING_SOURCE = """
import nxlock
with nxlock.Client().lock("a") as lock:
    print(lock.fence)
"""
ASYNCIO_SOURCE = """
import asyncio, nxlock
async def main():
    async with nxlock.asyncio.Client().lock("a") as lock:
        print(lock.fence)
asyncio.run(main())
"""


def test_one_queue_order_and_increasing_fences(client, start_process, wait_for_waiters):
    commands = 2 * [
        (os.environ["CONTENDER_C"], "a"),
        (sys.executable, "-c", BLOCKING_SOURCE),
        (os.environ["CONTENDER_CPP"], "a"),
        (sys.executable, "-c", ASYNCIO_SOURCE),
        (os.environ["NXLOCK"], "run", "a", "--", "printenv", "NXLOCK_FENCE"),
    ]
    processes = []
    with client.lock("a") as lock:
        for command in commands:
            processes.append(start_process(*command))
            wait_for_waiters("a", len(processes))
        waiter_pids = [waiter.pid for waiter in client.inspect("a").waiters]
        assert waiter_pids == [process.pid for process in processes]

    fences = [lock.fence]
    for process in processes:
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        fences.append(int(output))
    assert fences == sorted(set(fences))
