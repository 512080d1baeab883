"""redis-py's Lock, and legacy hand-written recipes. ../../harness.py documents the protocol."""

import sys
import time

import redis

POLL_S = 0.1
client = redis.Redis.from_url(sys.argv[1])


def get_time_ms():
    return time.time_ns() // 1_000_000


class Recipe:
    """A polling lock. Like the original recipes, it releases without checking the owner."""

    def __init__(self, name, lease_ms):
        self.name, self.lease_ms = name, lease_ms

    def acquire(self, blocking_timeout):
        deadline = time.monotonic() + blocking_timeout
        while not self.try_acquire():
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_S)
        return True

    def release(self):
        client.delete(self.name)


class Timestamp(Recipe):
    """The value is the expiry time. A non-numeric value counts as held."""

    def try_acquire(self):
        if client.setnx(self.name, get_time_ms() + self.lease_ms + 1):
            return True
        expiry = client.get(self.name)
        if not expiry or not expiry.isdigit() or int(expiry) >= get_time_ms():
            return False
        return client.getset(self.name, get_time_ms() + self.lease_ms + 1) == expiry


class Counter(Recipe):
    """The client whose INCR returns 1 holds the lock. Lease 0 simulates a crash before EXPIRE."""

    def try_acquire(self):
        try:
            is_first = client.incr(self.name) == 1
        except redis.ResponseError:
            return False
        if is_first and self.lease_ms:
            client.pexpire(self.name, self.lease_ms)
        return is_first


KINDS = {
    "redis-py": lambda name, lease_ms: client.lock(name, timeout=lease_ms / 1000 or None),
    "timestamp": Timestamp,
    "counter": Counter,
}


def main():
    lock = None
    for line in sys.stdin:
        match line.split():
            case ["acquire", kind, name, wait_ms, lease_ms]:
                lock = KINDS[kind](name, int(lease_ms))
                granted = lock.acquire(blocking_timeout=int(wait_ms) / 1000)
                print("ok" if granted else "busy", flush=True)
            case ["release"]:
                lock.release()
                print("ok", flush=True)
            case _:
                sys.exit(f"unknown command: {line}")


main()
