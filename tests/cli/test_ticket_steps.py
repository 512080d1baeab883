"""`run --ticket` renews the ticket's own lease, and a release waits for it."""

import os
import signal
import unittest

from harness import CommandTest, wait_until

# Keeps running after the stop signal, until the file `finish` exists.
SLOW_SHUTDOWN_SCRIPT = """
trap 'echo >stopping; until [ -e finish ]; do sleep .02; done; exit' TERM
echo >ready; sleep 600 & wait
"""


class TicketSteps(CommandTest):
    def acquire_ticket(self):
        return self.run_nxlock("acquire", "--lease", "10m", "x").stdout.strip()

    def test_step_renews_to_the_lease_of_the_ticket(self):
        ticket = self.acquire_ticket()
        self.server.send_command("PEXPIRE", "lock:x", 30_000)
        self.run_nxlock("run", "--ticket", ticket, "x", "true")
        self.assertGreater(self.server.send_command("PTTL", "lock:x"), 500_000)
        self.server.send_command("PEXPIRE", "lock:x", 30_000)
        self.run_nxlock("extend", "--lease", "1m", "x", ticket)
        self.assertLessEqual(self.server.send_command("PTTL", "lock:x"), 60_000)
        self.run_nxlock("release", "x", ticket)
        self.assertEqual(self.server.send_command("KEYS", "*:x"), [])

    def assert_release_waits_for_the_step(self):
        ticket = self.acquire_ticket()
        options = ("--ticket", ticket, "--lease", "6", "--grace", "3", "x")
        step = self.start_holder(*options, script=SLOW_SHUTDOWN_SCRIPT)
        self.read_file("ready")
        self.run_nxlock("release", "x", ticket)
        self.run_nxlock("run", "--ticket", ticket, "x", "true", expected_status=75)
        self.read_file("stopping")
        self.run_nxlock("run", "-n", "x", "true", expected_status=1)
        (self.directory / "finish").touch()
        self.assertIn("ticket was released", self.wait_for_exit(step, 75).stderr)
        self.run_nxlock("run", "-w", "1", "x", "true")

    def test_release_waits_for_the_step(self):
        self.assert_release_waits_for_the_step()
        self.assertEqual(self.server.send_command("KEYS", "*:x"), [])

    def test_release_waits_in_redisson_format(self):
        self.env["NXLOCK_URL"] += "&format=redisson"
        self.assert_release_waits_for_the_step()

    def test_release_waits_on_a_cluster(self):
        self.env["NXLOCK_URL"] = self.start_cluster().url
        self.assert_release_waits_for_the_step()

    def test_release_waits_on_a_quorum(self):
        self.start_quorum()
        self.assert_release_waits_for_the_step()

    def test_release_waits_for_every_step(self):
        ticket = self.acquire_ticket()
        first, second = (self.start_holder("--ticket", ticket, "--lease", "1m", "x") for _ in "12")
        self.run_nxlock("release", "x", ticket)
        self.release_holder(first)
        self.assertTrue(self.is_locked("x"))
        self.release_holder(second)
        self.assertFalse(self.is_locked("x"))

    def test_crashed_step_delays_the_release_by_its_own_lease(self):
        ticket = self.acquire_ticket()
        step = self.start_holder("--history", "--ticket", ticket, "--lease", "2", "x")
        os.killpg(step.pid, signal.SIGKILL)
        wait_until(lambda: " lost " in self.run_nxlock("history", "x").stdout, "the lost outcome")
        step = self.start_holder("--ticket", ticket, "--lease", "2", "x")
        os.killpg(step.pid, signal.SIGKILL)
        self.run_nxlock("release", "x", ticket)
        self.assertLessEqual(self.server.send_command("PTTL", "lock:x"), 2000)


if __name__ == "__main__":
    unittest.main()
