"""Measures the handoff latencies in docs/interop.md."""

import random
import statistics
import time
from contextlib import closing

from harness import Fixture

SAMPLE_COUNT = 100


def measure_handoff_ms(holder, waiter):
    """Returns the time from the holder's release command until the waiter reports its grant."""
    holder.acquire("job")
    waiter.send_acquire("job")
    time.sleep(random.uniform(0.03, 0.06))
    start = time.perf_counter()
    holder.send_line("release")
    waiter.expect_status()
    elapsed = time.perf_counter() - start
    holder.expect_status()
    waiter.release()
    return 1000 * elapsed


def report_handoff(title, holder, waiter):
    measure_handoff_ms(holder, waiter)  # Warm-up: opens connections and loads classes.
    times_ms = sorted(measure_handoff_ms(holder, waiter) for _ in range(SAMPLE_COUNT))
    median, p95 = statistics.median(times_ms), times_ms[SAMPLE_COUNT * 95 // 100 - 1]
    print(f"{title}: median {median:.1f} ms, 95% {p95:.1f} ms, maximum {times_ms[-1]:.1f} ms")


def main():
    with closing(Fixture("single")) as fixture:
        nxlock, java = (
            fixture.start_nxlock("format=redisson"),
            fixture.start_peer("java", "rlock", "single", "30000"),
        )
        report_handoff("Redisson to nxlock", java, nxlock)
        report_handoff("nxlock to Redisson", nxlock, java)
        python = fixture.start_peer("python", "redis-py")
        report_handoff("redis-py to nxlock, key tracking", python, fixture.start_nxlock("prefix="))
        fixture.run_on_each_server("ACL", "SETUSER", "default", "-client")
        report_handoff("redis-py to nxlock, polling", python, fixture.start_nxlock("prefix="))
