"""The command does not outlive the lock, whatever happens to the network, the key or nxlock."""

import os
import signal
import time
import unittest
from pathlib import Path

from harness import NXLOCK, CommandTest, is_alive, list_session_pids, read_process_stat, wait_until

# The shell records SIGTERM and exits; its child, nxlock's grandchild, ignores SIGTERM.
IGNORE_SIGTERM_SCRIPT = """
trap 'echo >sigterm-received; exit' TERM
sh -c 'trap "" TERM; echo $$ >pid; exec sleep 600' &
wait
"""

LEASE_OPTIONS = ("--lease", "2", "--grace", "800ms")


class LossTest(CommandTest):
    def start_sigterm_ignoring_holder(self, *args):
        holder = self.start_holder(*args, script=IGNORE_SIGTERM_SCRIPT)
        self.grandchild = self.read_pid("pid")
        return holder

    def assert_grandchild_exits_before_next_acquire(self):
        running = f"grep -qs '^State:.[^ZX]' /proc/{self.grandchild}/status"
        self.run_nxlock("run", "x", "-c", f"! {running}")

    def wait_for_watchdog_pid(self, holder):
        def find_watchdog_pid():
            for pid in list_session_pids(holder.pid):
                if Path(f"/proc/{pid}/comm").read_text() == "nxl-watcher\n":
                    return pid
            return None

        return wait_until(find_watchdog_pid, "the watchdog")


class LockLost(LossTest):
    def test_network_partition_terminates_command(self):
        proxy = self.start_proxy()
        holder = self.start_sigterm_ignoring_holder(
            "--url", f"{proxy.url}&timeout=1", *LEASE_OPTIONS, "x"
        )
        proxy.drop_traffic = True
        self.assert_grandchild_exits_before_next_acquire()
        self.assertIn("terminating the command", self.wait_for_exit(holder, 75).stderr)
        self.assertTrue(self.file_exists("sigterm-received"))

    def test_overwritten_key_kills_without_grace_period(self):
        holder = self.start_sigterm_ignoring_holder("--lease", "2", "x")
        self.server.send_command("SET", "lock:x", "other-owner")
        self.wait_for_exit(holder, 75)
        self.assertFalse(self.file_exists("sigterm-received") or is_alive(self.grandchild))
        self.assertEqual(self.server.send_command("GET", "lock:x"), "other-owner")

    def test_revoked_lock_allows_grace_period(self):
        holder = self.start_sigterm_ignoring_holder("--lease", "3", "x")
        self.server.send_command(
            "SET", "lock:x", "!" + self.server.send_command("GET", "lock:x"), "KEEPTTL"
        )
        self.assert_grandchild_exits_before_next_acquire()
        self.wait_for_exit(holder, 75)
        self.assertTrue(self.file_exists("sigterm-received"))

    def test_loss_detected_at_release_exits_75(self):
        holder = self.start_holder("x")
        self.server.send_command("DEL", "lock:x")
        self.release_holder(holder, 75)

    def test_max_hold_terminates_command(self):
        holder = self.start_sigterm_ignoring_holder("--max-hold", "2", "x")
        self.assert_grandchild_exits_before_next_acquire()
        self.wait_for_exit(holder, 75)
        self.assertTrue(self.file_exists("sigterm-received"))


class SupervisorFailure(LossTest):
    def test_killed_with_its_process_group(self):
        holder = self.start_sigterm_ignoring_holder(*LEASE_OPTIONS, "x")
        os.killpg(holder.pid, signal.SIGKILL)
        self.assert_grandchild_exits_before_next_acquire()
        self.assertTrue(self.file_exists("sigterm-received"))
        wait_until(lambda: not list_session_pids(holder.pid), "the watchdog to exit")

    def test_stopped_with_its_process_group(self):
        holder = self.start_sigterm_ignoring_holder(*LEASE_OPTIONS, "x")
        os.killpg(holder.pid, signal.SIGSTOP)
        self.assert_grandchild_exits_before_next_acquire()
        self.assertTrue(self.file_exists("sigterm-received"))
        successor = self.start_holder("x")
        os.killpg(holder.pid, signal.SIGCONT)
        self.wait_for_exit(holder, 75)
        self.release_holder(successor)

    def test_killed_together_with_watchdog(self):
        holder = self.start_sigterm_ignoring_holder(*LEASE_OPTIONS, "x")
        watchdog_pid = self.wait_for_watchdog_pid(holder)
        holder.send_signal(signal.SIGSTOP)
        os.kill(watchdog_pid, signal.SIGKILL)
        holder.kill()
        self.assert_grandchild_exits_before_next_acquire()

    def test_killed_watchdog_is_restarted(self):
        holder = self.start_sigterm_ignoring_holder(*LEASE_OPTIONS, "x")
        first = self.wait_for_watchdog_pid(holder)
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: not is_alive(first), "the watchdog to die")
        second = self.wait_for_watchdog_pid(holder)
        wait_until(lambda: read_process_stat(second)[2] == str(second), "the watchdog's setpgid()")
        holder.send_signal(signal.SIGSTOP)
        self.assert_grandchild_exits_before_next_acquire()

    def test_watchdog_closes_inherited_descriptors(self):
        holder = self.start_holder("x")
        descriptors = Path(f"/proc/{self.wait_for_watchdog_pid(holder)}/fd")
        output_pipes = {
            f"pipe:[{os.fstat(s.fileno()).st_ino}]" for s in (holder.stdout, holder.stderr)
        }

        def has_closed_inherited_descriptors():
            links = [os.path.realpath(item).rpartition("/")[2] for item in descriptors.iterdir()]
            return not any(link in output_pipes or link.startswith("socket") for link in links)

        wait_until(has_closed_inherited_descriptors, "the watchdog to close what it inherited")

    def test_nested_command_ends_with_the_outer_lock(self):
        inner = (NXLOCK, "run", "--grace", "4", "y", "-c", IGNORE_SIGTERM_SCRIPT)
        outer = self.start_nxlock("run", *LEASE_OPTIONS, "x", *inner)
        self.grandchild = self.read_pid("pid")
        outer.send_signal(signal.SIGSTOP)
        self.assert_grandchild_exits_before_next_acquire()

    def test_sigkill_during_startup_leaves_no_command(self):
        for step in range(40):
            process = self.start_nxlock("run", "--grace", "0", f"x{step}", "sleep", "600")
            while not self.is_locked(f"x{step}"):
                self.assertIsNone(process.poll())
            time.sleep(step * 0.00005)
            os.killpg(process.pid, signal.SIGKILL)
            self.wait_for_exit(process, -signal.SIGKILL)  # a surviving command would block EOF


if __name__ == "__main__":
    unittest.main()
