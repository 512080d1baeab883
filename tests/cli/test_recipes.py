"""`once` and `cached`."""

import os
import random
import signal
import subprocess
import time
import unittest

from harness import CommandTest, build_python_command, is_alive, wait_until

MAX_VALUE_SIZE = 16 << 20
WAIT_FOR_STDIN_SCRIPT = "echo >started; read -r line; echo first"


class Once(CommandTest):
    def run_once(self, *args, expected_status=0):
        return self.run_nxlock("once", "--for", "1h", *args, expected_status=expected_status)

    def start_blocked_command(self, *args):
        process = self.start_nxlock(
            "once", *args, "x", "-c", WAIT_FOR_STDIN_SCRIPT, stdin=subprocess.PIPE
        )
        self.read_file("started")
        return process

    def test_success_is_not_repeated(self):
        self.assertEqual(self.run_once("x", "-c", "echo $NXLOCK_NAME").stdout, "x\n")
        skipped = self.run_once("x", "echo", "again")
        self.assertEqual((skipped.stdout, skipped.stderr), ("", ""))
        self.assertIn(
            "has been done",
            self.run_once("-E", "9", "--verbose", "x", "true", expected_status=9).stderr,
        )
        self.assertTrue(3_500_000 < self.server.send_command("PTTL", "lock:x") <= 3_600_000)

    def test_failure_allows_a_retry(self):
        self.run_once("x", "-c", "exit 3", expected_status=3)
        self.run_once("x", "./missing", expected_status=127)
        self.assertEqual(self.run_once("x", "echo", "ran").stdout, "ran\n")

    def test_crash_allows_a_retry(self):
        first = self.start_blocked_command("--for", "1h", "--lease", "2")
        self.run_once("-E", "9", "x", "true", expected_status=9)
        first.send_signal(signal.SIGKILL)
        wait_until(lambda: self.run_once("x", "echo", "ran").stdout, "the retry")

    def test_overrun_excludes_others_and_does_not_mark_later_period(self):
        first = self.start_blocked_command("--every", "100ms")
        time.sleep(0.3)
        self.run_nxlock("once", "--every", "100ms", "-E", "9", "x", "true", expected_status=9)
        self.release_holder(first)
        self.assertEqual(self.run_nxlock("once", "--every", "100ms", "x", "echo").stdout, "\n")

    def test_hosts_with_jitter_run_once_per_period(self):
        """Checks a period only if every host finished within it, which can fail under load."""
        period_seconds, checked_count = 2, 0
        while checked_count < 3:
            scheduled_time = (time.time() + 0.5) // period_seconds * period_seconds + period_seconds
            hosts = []
            for offset in sorted(random.uniform(-0.45, 0.55) for _ in range(3)):
                time.sleep(max(0, scheduled_time + offset - time.time()))
                hosts.append(
                    self.start_nxlock(
                        "once", "--every", str(period_seconds), "x", "-c", "sleep .05; echo"
                    )
                )
            run_count = sum(len(self.wait_for_exit(host).stdout) for host in hosts)
            if time.time() < scheduled_time + period_seconds * 3 / 4:
                self.assertEqual(run_count, 1)
                checked_count += 1
            else:
                self.server.send_command("DEL", "lock:x")

    def test_outage_is_not_a_skip(self):
        self.run_once("-n", "--url", "unix:///nonexistent", "x", "true", expected_status=69)

    def test_usage_errors(self):
        for args in ([], ["--for", "1", "--every", "1"], ["--for", "0"], ["--for", "3654d"]):
            self.run_nxlock("once", *args, "x", "true", expected_status=64)
        self.start_holder("x")
        result = self.run_nxlock("once", "--for", "1m", "x", "true", expected_status=64)
        self.assertIn("`once` guard", result.stderr)


class Cached(CommandTest):
    def run_cached(self, *args, expected_status=0):
        return self.run_nxlock("cached", "--ttl", "1h", *args, expected_status=expected_status)

    def start_loader(self, *args):
        process = self.start_nxlock(
            "cached", "--ttl", "1h", *args, "x", "-c", WAIT_FOR_STDIN_SCRIPT, stdin=subprocess.PIPE
        )
        self.read_file("started")
        return process

    def test_binary_output_round_trips(self):
        for name, size in (("empty", 0), ("small", 1000), ("largest", MAX_VALUE_SIZE)):
            data = os.urandom(size)
            (self.directory / "data").write_bytes(data)
            for command in (("cat", "data"), ("false",)):
                with (self.directory / "out").open("wb") as out:
                    self.run_nxlock("cached", "--ttl", "1h", name, *command, stdout=out)
                self.assertTrue((self.directory / "out").read_bytes() == data, name)

    def test_oversized_output_is_rejected(self):
        for command in (("yes",), build_python_command(f"print('x' * {MAX_VALUE_SIZE})")):
            result = self.run_cached("x", *command, expected_status=64)
            self.assertEqual(result.stdout, "")
            self.assertIn("16 MiB", result.stderr)
        self.assertEqual(self.run_cached("x", "echo", "ran").stdout, "ran\n")

    def test_failure_stores_nothing(self):
        result = self.run_cached("x", "-c", "echo half; echo why >&2; exit 3", expected_status=3)
        self.assertEqual((result.stdout, result.stderr), ("", "why\n"))
        self.assertEqual(self.run_cached("x", "-c", "echo ran >/dev/stdout").stdout, "ran\n")

    def test_concurrent_callers_wait_for_one_loader(self):
        loader = self.start_loader()
        self.assertEqual(self.run_cached("-n", "-E", "0", "x", "echo", "no").stdout, "")
        self.run_cached("-w", "50ms", "x", "true", expected_status=1)
        others = [self.start_nxlock("cached", "--ttl", "1h", "x", "echo", "no") for _ in range(3)]
        wait_until(lambda: sum(self.get_collection_sizes().values()) == 3, "three waiters")
        self.assertEqual(self.release_holder(loader).stdout, "first\n")
        self.assertEqual([self.wait_for_exit(other).stdout for other in others], ["first\n"] * 3)

    def test_stale_output_is_printed_during_a_refill(self):
        self.run_nxlock("cached", "--ttl", "1ms", "--stale", "1h", "x", "echo", "old")
        loader = self.start_loader()
        self.assertEqual(self.run_cached("--stale", "1h", "x", "false").stdout, "old\n")
        self.release_holder(loader)

    def test_loader_that_lost_lock_prints_and_stores_nothing(self):
        loader = self.start_loader("--lease", "1h")
        self.server.send_command("DEL", "lock:x")
        self.run_cached("x", "echo", "newer")
        self.assertEqual(self.release_holder(loader, 75).stdout, "")
        self.assertEqual(self.run_cached("x", "false").stdout, "newer\n")

    def test_daemon_with_the_pipe_is_not_waited_for(self):
        result = self.run_cached("x", "-c", "sleep 600 2>&- & echo $!")
        self.assertTrue(is_alive(int(result.stdout)))

    def test_usage_errors(self):
        self.assertIn("--ttl", self.run_nxlock("cached", "x", "true", expected_status=64).stderr)
        nested = '"$NXLOCK" cached --ttl 1 x true'
        self.assertIn("nested", self.run_cached("x", "-c", nested, expected_status=64).stderr)


if __name__ == "__main__":
    unittest.main()
