"""Tests the default format with clients and recipes that store a string at the lock key."""

import time

from driver.process import run_command
from harness import PROGRAMS, ContentionWorkload, InteropTestCase, wait_until


class StringFormatTests:
    """The tests that apply to every such peer."""

    query = "prefix="

    def test_each_side_excludes_the_other(self):
        nxlock, peer = self.fixture.start_nxlock(self.query), self.start_peer()
        for holder, contender, kind in (
            (peer, nxlock, "shared"),
            (peer, nxlock, None),
            (nxlock, peer, None),
        ):
            holder.acquire("订单:42")
            contender.expect_busy("订单:42", kind, wait_ms=300)
            contender.send_acquire("订单:42", kind)
            holder.release()
            contender.expect_status()
            contender.release()
        self.assert_no_keys_remain()

    def test_nxlock_readers_exclude_peer(self):
        nxlock, peer = self.fixture.start_nxlock(self.query, "shared"), self.start_peer()
        nxlock.acquire("job")
        peer.expect_busy("job")
        nxlock.release()

    def test_both_sides_progress_under_contention(self):
        nxlock = [self.fixture.start_nxlock(self.query) for _ in range(3)]
        peer = self.start_peer()
        peer.acquire("job")
        for worker in nxlock:
            worker.expect_busy("job")
        peer.release()
        ContentionWorkload("job").run_workers(nxlock, [peer])
        self.assert_no_keys_remain()

    def test_openings_option_lets_undetected_peer_acquire(self):
        nxlock = [self.fixture.start_nxlock(f"{self.query}&openings") for _ in range(3)]
        ContentionWorkload("job").run_workers(
            nxlock, [self.start_peer(), self.start_peer()], min_alternations=2
        )


class MissingTtlTests(StringFormatTests):
    def test_lock_without_ttl_expires_only_with_heal_option(self):
        nxlock, peer = self.fixture.start_nxlock(""), self.start_peer()
        # `heal` needs a prefix, so a peer that adds none gets it in the name.
        peer.acquire("lock:job" if self.query == "prefix=" else "job", lease_ms=0)
        nxlock.send_acquire("job", wait_ms=1200, lease_ms=500)
        nxlock.expect_status("busy")
        self.assertIn("no expiry", nxlock.detail)
        start = time.monotonic()
        nxlock.acquire("job", "heal", lease_ms=1000)
        self.assertGreater(time.monotonic() - start, 0.99)


class Redsync(StringFormatTests, InteropTestCase):
    def start_peer(self):
        return self.fixture.start_peer("go", "redsync")


class RedsyncQuorum(StringFormatTests, InteropTestCase):
    topology = "quorum"
    start_peer = Redsync.start_peer


class Redlock(StringFormatTests, InteropTestCase):
    def start_peer(self):
        return self.fixture.start_peer("node", "redlock")


class RedlockQuorum(StringFormatTests, InteropTestCase):
    topology = "quorum"
    start_peer = Redlock.start_peer


class RedisPy(MissingTtlTests, InteropTestCase):
    def start_peer(self):
        return self.fixture.start_peer("python", "redis-py")


class Jedis(MissingTtlTests, InteropTestCase):
    query = ""

    def start_peer(self):
        return self.fixture.start_peer("java", "jedis", "jedis")

    def test_jedis_releases_nxlock_ticket_by_id(self):
        waiter, jedis = self.fixture.start_nxlock("openings"), self.start_peer()
        url = self.fixture.get_nxlock_url("")
        ticket = run_command(
            PROGRAMS.nxlock, "--url", url, "acquire", "--lease", "10m", "job"
        ).strip()
        waiter.send_acquire("job")
        wait_until(self.fixture.has_nxlock_waiter)
        self.assertEqual(jedis.execute_command(f"release job {ticket}x"), "lost")
        self.assertEqual(jedis.execute_command(f"release job {ticket}"), "ok")
        waiter.expect_status()


class CounterRecipe(MissingTtlTests, InteropTestCase):
    def start_peer(self):
        return self.fixture.start_peer("python", "counter")


class TimestampRecipe(StringFormatTests, InteropTestCase):
    test_nxlock_readers_exclude_peer = None  # The recipe's GET fails on a sorted set of readers.

    def start_peer(self):
        return self.fixture.start_peer("python", "timestamp")

    def test_abandoned_lock_is_granted_to_one_contender_after_expiry(self):
        nxlock = [self.fixture.start_nxlock(self.query, "heal") for _ in range(3)]
        expired_holder, peers = self.start_peer(), [self.start_peer() for _ in range(2)]
        expired_holder.acquire("job", lease_ms=1500)
        expiry_ms = int(self.fixture.run_on_each_server("GET", "job")[0])
        for worker in nxlock + peers:
            worker.send_acquire("job", wait_ms=3000)
        winners = [worker for worker in nxlock + peers if worker.read_status() == "ok"]
        self.assertEqual(len(winners), 1)
        if winners[0] in nxlock:
            self.assertGreater(int(winners[0].detail) // 1000, expiry_ms)
