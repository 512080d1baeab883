"""Signals sent to nxlock, while it waits and while its command runs."""

import fcntl
import os
import signal
import unittest

from harness import NXLOCK, CommandTest, build_python_command, is_alive, is_stopped, wait_until

TERMINATION_SIGNALS = [
    signal.Signals[f"SIG{name}"] for name in ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"]
]


class WhileRunning(CommandTest):
    def test_signals_are_forwarded_and_lock_is_held_until_exit(self):
        source = f"""
import signal
numbers = {[int(number) for number in TERMINATION_SIGNALS]}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
for _ in numbers:
    print(int(signal.sigwait(numbers)), flush=True)
raise SystemExit(7)
"""
        process = self.start_nxlock("run", "x", *build_python_command(source))
        self.assertEqual(process.stdout.readline(), "ready\n")
        for number in TERMINATION_SIGNALS:
            self.assertTrue(self.is_locked("x"))
            process.send_signal(number)
            self.assertEqual(int(process.stdout.readline()), number)
        self.wait_for_exit(process, 7)
        self.assertFalse(self.is_locked("x"))

    def test_command_killed_by_forwarded_signal(self):
        for number in (signal.SIGTERM, signal.SIGINT):
            holder = self.start_holder("x")
            holder.send_signal(number)
            holder.wait()
            self.wait_for_exit(holder, 128 + number)
            self.assertFalse(self.is_locked("x"))

    def test_ignored_signal_is_not_forwarded(self):
        source = """
import signal
numbers = [signal.SIGHUP, signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
raise SystemExit(int(signal.sigwait(numbers)))
"""
        process = self.spawn(["nohup", NXLOCK, "run", "x", *build_python_command(source)])
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGUSR1)
        self.wait_for_exit(process, signal.SIGUSR1)

    def test_grandchild_ignoring_sigterm_is_killed_before_release(self):
        ignore_sigterm_script = "sh -c 'trap \"\" TERM; echo $$ >pid; exec sleep 600' & wait"
        holder = self.start_holder("--grace", "200ms", "x", script=ignore_sigterm_script)
        pid = self.read_pid("pid")
        successor = self.start_waiter("x", "test", "!", "-e", f"/proc/{pid}")
        holder.terminate()
        self.wait_for_exit(holder, 143)
        self.wait_for_exit(successor)

    def test_group_is_terminated_when_command_is_killed(self):
        script = "sleep 600 & echo $! >pid; kill -KILL $$"
        self.run_nxlock("run", "x", "-c", script, expected_status=137)
        self.assertFalse(is_alive(self.read_pid("pid")))

    def test_stopped_command_keeps_lock(self):
        holder = self.start_holder("--lease", "1500ms", "x", script="echo $$ >pid; kill -STOP $$")
        pid = self.read_pid("pid")
        wait_until(lambda: is_stopped(pid), "the command to stop")
        self.run_nxlock("run", "-w", "2", "x", "true", expected_status=1)
        os.kill(pid, signal.SIGCONT)
        self.wait_for_exit(holder)


class WhileWaiting(CommandTest):
    def test_signal_terminates_waiter_and_removes_queue_entry(self):
        holder = self.start_holder("x")
        before = self.get_collection_sizes()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            waiter = self.start_waiter("x", "touch", "ran")
            waiter.send_signal(number)
            self.assertEqual(self.wait_for_exit(waiter, -number).stderr, "")
            self.assertEqual(self.get_collection_sizes(), before)
        self.release_holder(holder)
        self.assertFalse(self.file_exists("ran"))

    def test_signal_just_after_the_grant(self):
        # With its stderr full, --verbose blocks nxlock between the grant and the command.
        reader, writer = os.pipe()
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        process = self.start_nxlock("run", "--verbose", "x", "touch", "ran", stderr=writer)
        os.close(writer)
        wait_until(lambda: self.is_locked("x"), "the grant")
        process.terminate()
        with open(reader, "rb") as messages:
            messages.read()
        self.wait_for_exit(process, -signal.SIGTERM)
        self.assertFalse(self.file_exists("ran") or self.is_locked("x"))

    def test_signal_that_arrives_with_the_grant(self):
        for _ in range(5):
            holder = self.start_holder("x")
            waiter = self.start_waiter("--lease", "1h", "x", "touch", "ran")
            waiter.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, waiter.pid, os.WSTOPPED)
            self.release_holder(holder)
            waiter.terminate()
            waiter.send_signal(signal.SIGCONT)
            self.wait_for_exit(waiter, -signal.SIGTERM)
            self.assertFalse(self.file_exists("ran"))
            self.assertFalse(self.is_locked("x"))


if __name__ == "__main__":
    unittest.main()
