"""Leader election with asyncio. Run it in several terminals, with different addresses.

NXLOCK_URL=redis://localhost python3 leader.py ADDRESS
"""

import asyncio
import sys
from contextlib import suppress

import nxlock.asyncio


async def print_leaders(client: nxlock.asyncio.Client) -> None:
    with await client.watch_holder("leader") as watch:
        async for leader in watch:
            print("leader:", leader.label if leader else "none", flush=True)


async def run_candidate(address: str) -> None:
    async with nxlock.asyncio.Client() as client, asyncio.TaskGroup() as tasks:
        tasks.create_task(print_leaders(client))
        while True:
            with suppress(nxlock.LostError):
                async with client.lock("leader", label=address, grace=1) as lock:
                    print("leading with fence", lock.fence, flush=True)
                    print("stepping down:", await lock.wait_lost(), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: leader.py ADDRESS")
    with suppress(KeyboardInterrupt):
        asyncio.run(run_candidate(sys.argv[1]))
