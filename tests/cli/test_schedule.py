"""No run is skipped or repeated silently: `once -w`, default leases, and retries at exit."""

import json
import subprocess
import unittest

from harness import CommandTest, wait_until


class Waiting(CommandTest):
    def start_instance(self):
        script = "echo >started; read -r status; exit $status"
        arguments = ("once", "--for", "1d", "x", "-c", script)
        process = self.start_nxlock(*arguments, stdin=subprocess.PIPE)
        self.read_file("started")
        return process

    def start_waiting_instance(self):
        arguments = ("once", "--verbose", "-w", "1m", "--for", "1d", "x", "echo", "ran")
        process = self.start_nxlock(*arguments)
        self.read_stderr_until(process, "waiting")
        return process

    def test_waiter_skips_after_a_success(self):
        first, second = self.start_instance(), self.start_waiting_instance()
        self.assertIsNone(second.poll())
        self.wait_for_exit(first, stdin="0\n")
        self.assertEqual(self.wait_for_exit(second).stdout, "")

    def test_waiter_runs_after_a_failure(self):
        first, second = self.start_instance(), self.start_waiting_instance()
        self.wait_for_exit(first, 3, stdin="3\n")
        self.assertEqual(self.wait_for_exit(second).stdout, "ran\n")

    def test_timeout_is_not_a_success(self):
        first = self.start_instance()
        arguments = ("-w", "200ms", "--for", "1d", "x", "true")
        result = self.run_nxlock("once", *arguments, expected_status=1)
        self.assertRegex(result.stderr, f"timed out.*pid {first.pid}")
        self.run_nxlock("once", "-E", "5", *arguments, expected_status=5)


class Durations(CommandTest):
    def test_default_lease(self):
        for options, expected_ms in ((("--for", "1"), 60_000), (("--every", "1m"), 30_000)):
            self.server.send_command("FLUSHALL")
            output = self.run_nxlock("once", *options, "x", "-c", "$NXLOCK status --json x").stdout
            remaining_ms = json.loads(output)["holders"][0]["lease_left_ms"]
            self.assertTrue(expected_ms - 15_000 < remaining_ms <= expected_ms, remaining_ms)

    def test_window_of_ten_years(self):
        self.run_nxlock("once", "--for", "521w6d", "x", "true")
        ttl_days = self.server.send_command("PTTL", "lock:x") / 86_400_000
        self.assertAlmostEqual(ttl_days, 3653, delta=0.01)
        self.run_nxlock("once", "--for", "3654d", "y", "true", expected_status=64)


class LongPeriods(CommandTest):
    def advance_clock(self, hours):
        """Ages the stored state, as if the server's clock had advanced."""
        elapsed_ms = round(hours * 3_600_000)
        for key in self.server.send_command("KEYS", "*anchor:x"):
            period_ms, anchor_ms = self.server.send_command("GET", key).split()
            value = f"{period_ms} {int(anchor_ms) - elapsed_ms}"
            self.server.send_command("SET", key, value, "KEEPTTL")
        for key in self.server.send_command("KEYS", "*:x"):
            ttl_ms = self.server.send_command("PTTL", key)
            self.server.send_command("PEXPIRE", key, ttl_ms - elapsed_ms)

    def assert_schedule(self, period, invocations):
        """Each invocation is the hours since the last one, and "ok", "fail" or "skip"."""
        for index, (hours, expected) in enumerate(invocations):
            self.advance_clock(hours)
            command = "false" if expected == "fail" else "true"
            status = {"ok": 0, "fail": 1, "skip": 9}[expected]
            with self.subTest(index=index):
                arguments = ("once", "-E", "9", "--every", period, "x", command)
                self.run_nxlock(*arguments, expected_status=status)

    def test_daylight_saving_time(self):
        self.assert_schedule("1d", [(0, "ok"), (23, "ok"), (0.1, "skip"), (24, "ok"), (25, "ok")])

    def test_retry_does_not_consume_the_next_period(self):
        self.assert_schedule("1d", [(0, "fail"), (20, "ok"), (1, "skip"), (3, "ok"), (21, "skip")])

    def test_short_month(self):
        months = [(24 * days, "ok") for days in (0, 31, 28, 31, 30)]
        self.assert_schedule("30d", [*months, (24 * 20, "skip")])

    def test_early_runs_do_not_add_up(self):
        self.assert_schedule("1d", [(0, "ok"), (22.5, "ok"), (22.5, "skip"), (1.5, "ok")])

    def test_changed_period_starts_a_new_schedule(self):
        self.assert_schedule("30d", [(0, "fail")])
        self.assert_schedule("1d", [(1, "ok"), (21.5, "skip"), (1, "ok")])

    def test_quorum_anchors_at_the_first_attempt(self):
        servers = self.start_quorum()
        self.run_nxlock("once", "--every", "1d", "x", "false", expected_status=1)
        anchors = [server.send_command("KEYS", "*anchor:x") for server in servers]
        self.assertGreaterEqual(sum(map(len, anchors)), 2)


class RunAfterOnce(CommandTest):
    def complete_once(self):
        self.run_nxlock("once", "--for", "1d", "x", "true")

    def assert_once_is_skipped(self):
        self.run_nxlock("once", "-E", "9", "--for", "1d", "x", "true", expected_status=9)

    def assert_marker_is_restored(self, marker):
        """Version 0.1 finds the marker only under the lock key."""
        self.assertEqual(self.server.send_command("GET", "lock:x"), marker)
        self.assertAlmostEqual(self.server.send_command("PTTL", "lock:x"), 86_400_000, delta=60_000)
        self.assertEqual(self.server.send_command("KEYS", "*:x"), ["lock:x"])

    def test_marker_outlasts_holders_and_waiters(self):
        self.complete_once()
        marker = self.server.send_command("GET", "lock:x")
        readers = [self.start_holder("-s", "x") for _ in range(2)]
        writer = self.start_waiter("x", "true")
        self.assert_once_is_skipped()
        (queue_key,) = self.server.send_command("KEYS", "*queue:x")
        self.assertGreater(self.server.send_command("PTTL", queue_key), 3_600_000)
        for reader in readers:
            self.release_holder(reader)
        self.wait_for_exit(writer)
        self.assert_marker_is_restored(marker)

    def test_marker_outlasts_a_crashed_holder(self):
        self.complete_once()
        marker = self.server.send_command("GET", "lock:x")
        self.start_holder("--lease", "1", "x").kill()
        wait_until(lambda: not self.is_locked("x"), "the lease to expire")
        self.assert_once_is_skipped()
        self.assert_marker_is_restored(marker)

    def test_expired_marker_is_not_restored(self):
        self.run_nxlock("once", "--for", "1", "x", "true")
        holder = self.start_holder("x")
        wait_until(lambda: self.server.send_command("KEYS", "*queue:x") == [], "its expiry")
        self.release_holder(holder)
        self.assertFalse(self.is_locked("x"))

    def test_redisson_format_and_quorum(self):
        self.env["NXLOCK_URL"] += "&format=redisson"
        for _ in range(2):
            self.complete_once()
            self.run_nxlock("run", "-w", "5", "x", "true")
            self.assert_once_is_skipped()
            self.start_quorum()


class OutageAtExit(CommandTest):
    def finish_during_outage(self, *arguments):
        proxy = self.start_proxy()
        options = ("--url", f"{proxy.url}&timeout=300ms")
        command = ("--history", "x", "-c", "echo >started; read -r line")
        process = self.start_nxlock(*options, *arguments, *command, stdin=subprocess.PIPE)
        self.read_file("started")
        proxy.drop_traffic = True
        process.stdin.write("\n")
        process.stdin.flush()
        self.read_stderr_until(process, "retrying the")
        return proxy, process

    def assert_retry_succeeds(self, *arguments):
        proxy, process = self.finish_during_outage(*arguments)
        proxy.drop_traffic = False
        self.assertIn("is confirmed", self.wait_for_exit(process).stderr)
        (run,) = json.loads(self.run_nxlock("history", "--json", "x").stdout)["runs"]
        self.assertEqual((run["outcome"], run["exit_status"]), ("succeeded", 0))

    def test_commit_is_retried(self):
        self.assert_retry_succeeds("once", "--for", "1d")
        self.assertEqual(self.run_nxlock("once", "--for", "1d", "x", "echo", "ran").stdout, "")
        self.assertGreater(self.server.send_command("PTTL", "lock:x"), 3_600_000)

    def test_release_is_retried(self):
        self.assert_retry_succeeds("run", "--lease", "1h")
        self.assertFalse(self.is_locked("x"))

    def test_retries_end_with_the_lease(self):
        _, process = self.finish_during_outage("run", "--lease", "3")
        self.assertIn("left to expire", self.wait_for_exit(process).stderr)
        wait_until(lambda: not self.is_locked("x"), "the lease to expire")

    def test_signal_ends_the_retries(self):
        _, process = self.finish_during_outage("once", "--for", "1d")
        process.terminate()
        self.assertIn("may not be marked done", self.wait_for_exit(process, -15).stderr)


if __name__ == "__main__":
    unittest.main()
