"""Shared locks, semaphores, multi-locks and tickets, between real processes."""

import os
import unittest

from harness import NXLOCK, CommandTest


class Shared(CommandTest):
    def test_readers_overlap_and_writer_waits(self):
        readers = [self.start_holder("-s", "x"), self.start_holder("--shared", "-n", "x")]
        writer = self.start_waiter("x", "touch", "written")
        self.run_nxlock("run", "-s", "-n", "x", "true", expected_status=1)
        for reader in readers:
            self.assertFalse(self.file_exists("written"))
            self.release_holder(reader)
        self.wait_for_exit(writer)

    def test_last_mode_option_takes_effect(self):
        self.start_holder("-x", "-s", "x")
        self.run_nxlock("run", "-n", "-s", "x", "true")
        self.run_nxlock("run", "-n", "-s", "-x", "x", "true", expected_status=1)


class Permits(CommandTest):
    def test_holder_count_is_limited_to_permits(self):
        holders = [self.start_holder("--permits", "2", "x") for _ in range(2)]
        self.run_nxlock("run", "-n", "--permits", "2", "x", "true", expected_status=1)
        third = self.start_waiter("--permits", "2", "x", "true")
        self.release_holder(holders[0])
        self.wait_for_exit(third)

    def test_weight_takes_several_permits(self):
        self.start_holder("--permits", "5", "--weight", "3", "x")
        try_acquire = ("run", "-n", "--permits", "5", "--weight")
        self.run_nxlock(*try_acquire, "3", "x", "true", expected_status=1)
        self.run_nxlock(*try_acquire, "2", "x", "true")
        self.run_nxlock(*try_acquire, "6", "x", "true", expected_status=64)
        self.run_nxlock("run", "--weight", "1", "x", "true", expected_status=64)
        self.assertIn("semaphore 3/5", self.run_nxlock("list").stdout)

    def test_other_permits_are_busy_and_other_kind_is_usage_error(self):
        self.start_holder("--permits", "2", "x")
        self.run_nxlock("run", "-n", "--permits", "3", "x", "true", expected_status=1)
        self.run_nxlock("run", "-E", "0", "x", "true", expected_status=64)


class MultiLock(CommandTest):
    def test_each_name_has_its_fence(self):
        print_environment = ("printenv", "NXLOCK_NAME", "NXLOCK_FENCE", "NXLOCK_FENCES")
        result = self.run_nxlock(
            "run", "--also", "a", "--also", "z", "--also", "a", "m", *print_environment
        )
        name, fence, m, a, z, a_again = result.stdout.split()
        self.assertEqual((name, fence, a), ("m", m, a_again))
        self.assertGreater(min(int(a), int(z)), 0)

    def test_failed_multi_lock_holds_no_name(self):
        self.start_holder("b")
        self.run_nxlock("run", "-n", "--also", "b", "a", "true", expected_status=1)
        self.run_nxlock("run", "-w", "10", "a", "true")

    def test_opposite_name_orders_do_not_deadlock(self):
        exclusion_check = "mkdir inside && sleep 0.01 && rmdir inside"
        for run in [
            self.start_nxlock("run", "--also", a, b, "-c", exclusion_check)
            for a, b in ["ab", "ba"] * 4
        ]:
            self.wait_for_exit(run)

    def test_losing_one_name_terminates_command(self):
        holder = self.start_holder("--lease", "2", "--also", "b", "a", script="sleep 600")
        self.server.send_command("DEL", "lock:b")
        self.wait_for_exit(holder, 75)
        self.assertFalse(self.is_locked("a"))


class Tickets(CommandTest):
    def acquire_ticket(self, lease="1m"):
        return self.run_nxlock("acquire", "x", "--lease", lease).stdout.removesuffix("\n")

    def test_acquire_extend_release(self):
        ticket = self.acquire_ticket()
        self.assertEqual(self.server.send_command("GET", "lock:x"), ticket)
        self.assertEqual(
            self.run_nxlock("acquire", "-n", "--lease", "1", "x", expected_status=1).stdout, ""
        )
        self.run_nxlock("extend", "--lease", "1h", "x", ticket)
        self.run_nxlock("extend", "--lease", "1", "x", ticket)
        self.assertGreater(self.server.send_command("TTL", "lock:x"), 3000)
        self.run_nxlock("release", "x", ticket)
        self.assertFalse(self.is_locked("x"))

    def test_stale_id_changes_nothing(self):
        stale = self.acquire_ticket("500ms")
        current = self.acquire_ticket()
        self.run_nxlock("release", "x", stale, expected_status=75)
        self.run_nxlock("extend", "--lease", "1h", "x", stale, expected_status=75)
        self.run_nxlock("run", "--ticket", stale, "x", "touch", "ran", expected_status=75)
        self.assertFalse(self.file_exists("ran"))
        self.assertEqual(self.server.send_command("GET", "lock:x"), current)
        self.assertLessEqual(self.server.send_command("TTL", "lock:x"), 60)

    def test_run_is_step_and_leaves_it_held(self):
        ticket = self.acquire_ticket()
        self.run_nxlock(
            "run", "--ticket", ticket, "x", NXLOCK, "run", "--ticket", ticket, "x", "true"
        )
        holder = self.start_holder("--ticket", ticket, "--lease", "2", "x")
        self.server.send_command("PEXPIRE", "lock:x", 1900)
        self.run_nxlock("run", "-w", "2.5", "x", "true", expected_status=1)
        self.release_holder(holder)
        self.assertEqual(self.server.send_command("GET", "lock:x"), ticket)

    def test_id_that_cannot_be_written_is_released(self):
        for redirection in (">/dev/full", ">&-"):
            self.run_shell(f'"$NXLOCK" acquire --lease 1h x {redirection}', expected_status=74)
            self.assertFalse(self.is_locked("x"))
        reader, writer = os.pipe()
        os.close(reader)
        self.run_nxlock("acquire", "--lease", "1h", "x", stdout=writer, expected_status=74)
        os.close(writer)
        self.assertFalse(self.is_locked("x"))


if __name__ == "__main__":
    unittest.main()
