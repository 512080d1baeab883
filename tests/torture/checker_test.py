"""Tests that the checker detects each kind of violation and parses real workers' histories."""

import os
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

import checker
import soak
from checker import DOWNGRADED, PERMIT, SHARED, WRITE_REJECTED, WRITE_UNKNOWN, Hold
from fixture import Fixture, Settings


def make_hold(granted_us, expires_us, fence, **fields):
    return Hold(fields.pop("requested_us", granted_us - 1), granted_us, expires_us, fence, **fields)


class SyntheticHistoryTest(unittest.TestCase):
    def assert_violations(self, holds, *expected, counter=0):
        violations = checker.find_violations(holds, {0: counter})
        self.assertEqual([text.partition(" on ")[0] for text in violations], list(expected))

    def test_exclusive_holds(self):
        self.assert_violations([make_hold(10, 20, 1), make_hold(20, 30, 2)])
        self.assert_violations([make_hold(10, 21, 1), make_hold(20, 30, 2)], "overlap")
        self.assert_violations([make_hold(10, 21, 1), make_hold(20, 30, 2, name=1)])

    def test_shared_holds(self):
        readers = [make_hold(10, 30, 1, mode=DOWNGRADED), make_hold(15, 20, 2, mode=SHARED)]
        self.assert_violations(readers)
        self.assert_violations([*readers, make_hold(25, 40, 3)], "overlap")

    def test_permits(self):
        holders = [make_hold(10 * i, 50, i, mode=PERMIT, permits=2) for i in (1, 2, 3)]
        self.assert_violations(holders[:2])
        self.assert_violations(holders, "overlap")

    def test_fences(self):
        self.assert_violations([make_hold(10, 20, 2), make_hold(30, 40, 2)], "non-increasing fence")
        self.assert_violations(
            [make_hold(10, 20, 2), make_hold(30, 40, 1, requested_us=0)], "non-increasing fence"
        )
        self.assert_violations(
            [make_hold(10, 50, 2, mode=SHARED), make_hold(30, 40, 1, mode=SHARED, requested_us=0)]
        )
        self.assert_violations(
            [make_hold(10, 50, 2, mode=SHARED), make_hold(30, 40, 1, mode=SHARED)],
            "non-increasing fence",
        )

    def test_grant_that_expired_before_the_worker_resumed(self):
        self.assert_violations([make_hold(10, 40, 2), make_hold(30, 0, 1, requested_us=0)])

    def test_counters(self):
        def make_writers(*values):
            return [
                make_hold(10 * i, 10 * i + 5, i, written_value=v) for i, v in enumerate(values, 1)
            ]

        self.assert_violations(make_writers(1, WRITE_REJECTED, 2), counter=2)
        self.assert_violations(make_writers(1, WRITE_UNKNOWN), counter=2)
        self.assert_violations(make_writers(1, WRITE_REJECTED), "lost update", counter=2)
        self.assert_violations(make_writers(1, 2), "lost update", counter=1)
        self.assert_violations(make_writers(1, 1, WRITE_UNKNOWN), "lost update", counter=2)

    def test_key_classification(self):
        self.assertTrue(checker.is_lock_key(b"lock:7", 5000))
        self.assertTrue(checker.is_lock_key(b"lock:\0{0}queue:run", 5000))
        self.assertTrue(checker.is_lock_key(b"lock:\0{0}fence", checker.NO_TTL))
        self.assertFalse(checker.is_lock_key(b"lock:\0{0}fence", 5000))
        self.assertFalse(checker.is_lock_key(b"lock:\0{0}epoch:0", checker.NO_TTL))

    def test_growth_detection(self):
        constant_usage = [soak.Usage(900, 2000, 20, 30, i % 3, 5) for i in range(40)]
        self.assertEqual(soak.detect_growth(constant_usage)[1], [])
        growing_usage = [
            usage._replace(descriptor_count=20 + i // 4) for i, usage in enumerate(constant_usage)
        ]
        self.assertEqual(
            soak.detect_growth(growing_usage)[1], ["growth: descriptor_count 23 to 28"]
        )


class RealWorkerTest(unittest.TestCase):
    def run_workers(self, inject_faults):
        with ExitStack() as cleanup:
            directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            worker_directory = Path(os.environ["TORTURE_WORKERS"])
            settings = Settings(
                worker_directory, directory, duration_s=0, rate=400, seed=1, query="restart_wait=0"
            )
            fixture = Fixture("single", settings, cleanup)
            fixture.wait_for_progress()
            inject_faults(fixture)
            return fixture.finish().violations

    def test_run_without_faults_has_no_violations(self):
        self.assertEqual(self.run_workers(lambda fixture: None), [])

    def test_flushall_is_detected_as_overlap(self):
        def flush_repeatedly(fixture):
            for _ in range(20):
                fixture.deployment.servers[0].execute("FLUSHALL")
                fixture.wait_for_progress()

        self.assertRegex("\n".join(self.run_workers(flush_repeatedly)), "(?m)^overlap")


if __name__ == "__main__":
    unittest.main()
