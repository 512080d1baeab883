"""Tests format=redisson together with Redisson.

Leases are much longer than TEST_TIMEOUT_MS and Redisson does not poll, so a Redisson waiter that
acquires the lock must have received a notification.
"""

import time

from harness import LONG_LEASE_MS, ContentionWorkload, InteropTestCase, wait_until

FORMAT = "format=redisson"
CHANNELS = ("redisson_lock__channel:", "redisson_rwlock:")


class RedissonTests:
    subscription_mode = "single"

    def start_redisson(self, kind, watchdog_ms=30_000):
        return self.fixture.start_peer("java", kind, self.subscription_mode, str(watchdog_ms))

    def is_redisson_waiting(self):
        subcommands = ("CHANNELS", "SHARDCHANNELS")
        replies = [
            reply
            for name in subcommands
            for reply in self.fixture.run_on_each_server("PUBSUB", name)
        ]
        return any(channel in reply for reply in replies for channel in CHANNELS)

    def check_handoff(self, name, holder, holder_kind, waiter, waiter_kind):
        holder.acquire(name, holder_kind)
        waiter.expect_busy(name, waiter_kind)
        wait_until(lambda: not self.is_redisson_waiting())
        waiter.send_acquire(name, waiter_kind)
        wait_until(lambda: self.is_redisson_waiting() or self.fixture.has_nxlock_waiter())
        time.sleep(0.1)  # After subscribing, Redisson tries once more before it sleeps.
        holder.release()
        waiter.expect_status()
        waiter.release()

    def test_each_side_excludes_and_wakes_the_other(self):
        nxlock, java = self.fixture.start_nxlock(FORMAT), self.start_redisson("rlock")
        pairs = [
            ("exclusive", "rlock"),
            ("exclusive", "write"),
            ("exclusive", "read"),
            ("shared", "write"),
            ("shared", "rlock"),
        ]
        for name in "订单:42", "{user}:7":
            for nxlock_kind, peer_kind in pairs:
                self.check_handoff(name, nxlock, nxlock_kind, java, peer_kind)
                self.check_handoff(name, java, peer_kind, nxlock, nxlock_kind)
        self.assert_no_keys_remain()

    def test_neither_side_starves(self):
        nxlock = [self.fixture.start_nxlock(FORMAT) for _ in range(3)]
        java = [self.start_redisson("rlock") for _ in range(2)]
        ContentionWorkload("queue").run_workers(nxlock, java, min_alternations=10)
        ContentionWorkload("loop").run_workers(nxlock[:1], java[:1], min_alternations=10)
        for nxlock_kind, peer_kind in ("shared", "write"), ("exclusive", "read"):
            for worker in nxlock:
                worker.kind = nxlock_kind
            java[0].kind = peer_kind
            ContentionWorkload(nxlock_kind).run_workers(nxlock, java[:1], min_alternations=10)
        self.assert_no_keys_remain()

    def test_readers_of_both_sides_share_and_release_in_any_order(self):
        nxlock, java = self.fixture.start_nxlock(FORMAT, "shared"), self.start_redisson("read")
        writer = self.fixture.start_nxlock(FORMAT)
        for first, last in (nxlock, java), (java, nxlock):
            first.acquire("job", wait_ms=0)
            last.acquire("job", wait_ms=0)
            first.release()
            writer.expect_busy("job")
            writer.send_acquire("job")
            wait_until(self.fixture.has_nxlock_waiter)
            last.release()
            writer.expect_status()
            writer.release()
        self.assert_no_keys_remain()


class Redisson(RedissonTests, InteropTestCase):
    def test_reentrant_redisson_hold_excludes_nxlock_until_last_release(self):
        nxlock, java = self.fixture.start_nxlock(FORMAT), self.start_redisson("rlock")
        for kind in "rlock", "write", "read":
            java.acquire("job", kind)
            java.acquire("job", kind)
            java.release()
            nxlock.expect_busy("job", wait_ms=100)
            java.release()
            nxlock.acquire("job", wait_ms=0)
            nxlock.release()

    def test_renewal_on_both_sides_keeps_lock_until_holder_is_killed(self):
        lease_ms = 3000
        nxlock, java = self.fixture.start_nxlock(FORMAT), self.start_redisson("rlock", lease_ms)
        nxlock_contender, java_contender = (
            self.fixture.start_nxlock(FORMAT),
            self.start_redisson("write"),
        )
        java.acquire("redisson-lock", lease_ms=0)
        nxlock.acquire("nxlock-lock", "shared", lease_ms=lease_ms)
        java_contender.send_acquire("nxlock-lock", wait_ms=lease_ms + 1000)
        nxlock_contender.expect_busy("redisson-lock", wait_ms=lease_ms + 1000)
        java_contender.expect_status("busy")
        java.stop()
        nxlock.stop()
        nxlock_contender.acquire("redisson-lock")
        java_contender.acquire("nxlock-lock")

    def test_nxlock_reports_loss_when_redisson_acquires_deleted_lock(self):
        nxlock, java = self.fixture.start_nxlock(FORMAT), self.start_redisson("rlock")
        nxlock.acquire("job", lease_ms=3000)
        self.fixture.run_on_each_server("DEL", "job")
        java.acquire("job")
        wait_until(lambda: nxlock.execute_command("held") == "lost")
        self.assertEqual(nxlock.execute_command("release"), "lost")
        java.release()

    def test_nxlock_downgrade_wakes_redisson_reader(self):
        nxlock, java = self.fixture.start_nxlock(FORMAT), self.start_redisson("read")
        nxlock.acquire("job")
        java.send_acquire("job")
        wait_until(self.is_redisson_waiting)
        self.assertEqual(nxlock.execute_command("downgrade"), "ok")
        java.expect_status()

    def test_nxlock_reader_waits_for_redisson_writer_that_also_reads(self):
        nxlock, java = self.fixture.start_nxlock(FORMAT, "shared"), self.start_redisson("write")
        java.acquire("job")
        java.acquire("job", "read")
        nxlock.expect_busy("job")
        java.release()
        nxlock.expect_busy("job")

    def test_redisson_reader_renewal_does_not_shorten_ttl(self):
        """Before 4.9.0, Redisson's renewal sets the TTL to its watchdog timeout."""
        nxlock, java = (
            self.fixture.start_nxlock(FORMAT, "shared"),
            self.start_redisson("read", 3000),
        )
        nxlock.acquire("job", lease_ms=LONG_LEASE_MS)
        java.acquire("job", lease_ms=0)
        time.sleep(3.5)  # Longer than the watchdog timeout, so Redisson has renewed.
        self.assertGreater(int(self.fixture.run_on_each_server("PTTL", "job")[0]), 3000)
        nxlock.release()
        nxlock.expect_busy("job", "exclusive")
        java.release()

    def test_fenced_and_fair_locks_exclude_and_are_excluded(self):
        nxlock, java = self.fixture.start_nxlock(FORMAT), self.start_redisson("fenced")
        self.check_handoff("job", nxlock, None, java, "fenced")
        for kind in "fenced", "fair":
            self.check_handoff(kind, java, kind, nxlock, None)
        nxlock.acquire("fair")
        java.expect_busy("fair", "fair")

    def test_string_format_excludes_redisson_with_wrongtype_error(self):
        nxlock, java = self.fixture.start_nxlock("prefix="), self.start_redisson("rlock")
        self.check_handoff("job", java, None, nxlock, None)
        nxlock.acquire("job")
        java.send_acquire("job")
        java.expect_status("error")
        self.assertIn("WRONGTYPE", java.detail)


class RedissonCluster(RedissonTests, InteropTestCase):
    topology = subscription_mode = "cluster"

    def test_name_whose_keys_span_slots_is_rejected(self):
        nxlock = self.fixture.start_nxlock(FORMAT)
        for name in "a{b", "a}b", "{}a", "a{}{b}":
            nxlock.send_acquire(name)
            nxlock.expect_status("invalid")
            self.assertIn("hash tag", nxlock.detail)


class RedissonUnsharded(RedissonTests, InteropTestCase):
    """A Cluster without sharded pub/sub, as before Redisson 3.22 or Redis 7.0."""

    topology, subscription_mode = "cluster", "unsharded"
