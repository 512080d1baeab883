"""`nxlock run` without faults: the command behaves as if run directly, under the lock."""

import os
import subprocess
import unittest

from harness import NXLOCK, CommandTest, build_python_command, is_alive


class Transparency(CommandTest):
    def test_propagates_exit_status_without_output(self):
        for script, expected_status in [("exit 0", 0), ("exit 42", 42), ("kill -KILL $$", 137)]:
            result = self.run_nxlock("run", "x", "-c", script, expected_status=expected_status)
            self.assertEqual(result.stdout + result.stderr, "")
            self.assertFalse(self.is_locked("x"))

    def test_exec_failure_exits_126_or_127(self):
        (self.directory / "plain").touch()
        self.assertIn(
            "./absent: No such", self.run_nxlock("run", "x", "./absent", expected_status=127).stderr
        )
        self.assertIn(
            "./plain: Permission",
            self.run_nxlock("run", "x", "./plain", expected_status=126).stderr,
        )
        self.assertFalse(self.is_locked("x"))

    def test_descriptor_exhaustion_at_each_step(self):
        def run_with_descriptor_limit(limit):
            # LeakSanitizer needs descriptors of its own.
            script = f'ulimit -n {limit}; LSAN_OPTIONS=detect_leaks=0 "$NXLOCK" run x touch ran'
            return self.run_shell(f"{script}; echo $?")

        limit = 8
        while (result := run_with_descriptor_limit(limit)).stdout != "0\n":
            self.assertEqual(result.stdout, "71\n", result.stderr)
            self.assertIn("Too many open files", result.stderr)
            self.assertFalse(self.file_exists("ran") or self.is_locked("x"))
            limit += 1
        self.assertGreater(limit, 8)

    def test_arguments_are_passed_unchanged(self):
        arguments = ["-v", "--help", "", "--", "-c", "a b", "$HOME", "--url", "u:p@h"]
        for dashes in ([], ["--"]):
            result = self.run_nxlock("run", "x", *dashes, "printf", "%s\n", *arguments)
            self.assertEqual(result.stdout.splitlines(), arguments)

    def test_standard_streams(self):
        process = self.start_nxlock("run", "x", "-c", "cat; echo err >&2", stdin=subprocess.PIPE)
        result = self.wait_for_exit(process, stdin="in\n")
        self.assertEqual((result.stdout, result.stderr), ("in\n", "err\n"))

    def test_only_caller_descriptors_are_inherited(self):
        listing = "sh -c 'ls /proc/$$/fd >&7; true' 7>&1 <&- >&- 2>&-"
        direct = self.run_shell(listing).stdout
        self.assertEqual(self.run_shell(f'"$NXLOCK" run x {listing}').stdout, direct)

    def test_signal_mask_and_ignores_are_inherited(self):
        print_signal_state = "grep -E '^Sig(Blk|Ign)' /proc/self/status"
        for traps in ("", "trap '' HUP PIPE CHLD TSTP;"):
            direct = self.run_shell(f"{traps} exec {print_signal_state}").stdout
            self.assertEqual(
                self.run_shell(f'{traps} exec "$NXLOCK" run x {print_signal_state}').stdout, direct
            )

    def test_command_leads_its_process_group(self):
        self.run_nxlock(
            "run", "x", *build_python_command("import os; assert os.getpgrp() == os.getpid()")
        )

    def test_exports_name_and_increasing_fence(self):
        name = os.fsdecode("锁 '$x\n".encode() + b"\xff")
        self.env.update(NXLOCK_NAME="stale", NXLOCK_FENCE="1")
        self.assertEqual(
            self.run_nxlock("run", name, "printenv", "NXLOCK_NAME").stdout, name + "\n"
        )
        first, second = (self.run_nxlock("run", "x", "printenv", "NXLOCK_FENCE") for _ in range(2))
        self.assertTrue(1 < int(first.stdout) < int(second.stdout))

    def test_daemon_survives_without_lock(self):
        self.run_nxlock("run", "x", "-c", "sleep 600 >/dev/null 2>&1 & echo $! >daemon")
        self.run_nxlock("run", "-n", "x", "true")
        self.assertTrue(is_alive(self.read_pid("daemon")))

    def test_accepts_flock_options(self):
        for option in [
            "-x",
            "-e",
            "-o",
            "--exclusive",
            "--close",
            "--nonblock",
            "--nb",
            "--timeout=1",
            "--wait=.5",
        ]:
            self.run_nxlock("run", option, "x", "--command", "exit 3", expected_status=3)
        self.run_nxlock("run", "-c", "exit 3", "x", expected_status=3)
        self.run_nxlock("run", "--", "-x", "true")


class Contention(CommandTest):
    def test_busy_lock_skips_command(self):
        holder = self.start_holder("--label", "nightly", "x")
        self.assertEqual(
            self.run_nxlock("run", "-n", "x", "touch", "ran", expected_status=1).stderr, ""
        )
        self.run_nxlock("run", "-w", "50ms", "-E", "9", "x", "touch", "ran", expected_status=9)
        self.run_nxlock("run", "-w", "0", "--conflict-exit-code", "0", "x", "touch", "ran")
        stderr = self.run_nxlock(
            "run", "--verbose", "-w", "1", "x", "touch", "ran", expected_status=1
        ).stderr
        self.assertRegex(stderr, "waiting: .*nightly")
        self.assertFalse(self.file_exists("ran"))
        self.release_holder(holder)

    def test_waiters_run_in_order(self):
        holder = self.start_holder("x")
        waiters = [self.start_waiter("x", "-c", f"echo {i} >>order") for i in range(4)]
        self.release_holder(holder)
        for waiter in waiters:
            self.wait_for_exit(waiter)
        self.assertEqual(self.read_file("order").split(), list("0123"))

    def test_read_modify_write_loses_no_update(self):
        (self.directory / "count").write_text("0\n")
        increment_script = "read n <count; sleep 0.01; echo $((n + 1)) >count"
        for process in [self.start_nxlock("run", "x", "-c", increment_script) for _ in range(12)]:
            self.wait_for_exit(process)
        self.assertEqual(self.read_file("count"), "12")

    def test_lease_is_renewed(self):
        holder = self.start_holder("--lease", "1500ms", "x")
        self.run_nxlock("run", "-w", "3", "x", "true", expected_status=1)
        self.release_holder(holder)

    def test_min_hold_outlasts_command(self):
        self.run_nxlock("run", "--min-hold", "10m", "x", "true")
        self.run_nxlock("run", "-n", "x", "true", expected_status=1)

    def test_heal_sets_missing_ttl(self):
        self.server.send_command("SET", "lock:x", "someone")
        self.run_nxlock("run", "-n", "x", "true", expected_status=1)
        self.assertEqual(self.server.send_command("PTTL", "lock:x"), -1)
        self.run_nxlock("run", "-n", "--heal", "x", "true", expected_status=1)
        self.assertGreater(self.server.send_command("PTTL", "lock:x"), 0)

    def test_release_that_is_not_confirmed_keeps_the_commands_status(self):
        proxy = self.start_proxy()
        holder = self.start_holder("--url", f"{proxy.url}&timeout=1", "--lease", "5m", "x")
        proxy.drop_traffic = True
        self.assertIn("left to expire", self.release_holder(holder).stderr)


class Nesting(CommandTest):
    def test_same_name_fails_immediately(self):
        equivalent_url = self.server.url.replace("redis:", "REDIS:").replace("?", "/0?timeout=9&")
        for args in (
            ["x", NXLOCK, "run", "x"],
            ["x", NXLOCK, "run", "y", NXLOCK, "run", "-E", "0", "x"],
            ["--also", "x", "y", NXLOCK, "run", "x"],
            ["x", NXLOCK, "run", "--also", "x", "y"],
            ["x", NXLOCK, "run", "--url", equivalent_url, "x"],
        ):
            with self.subTest(args=args):
                self.assertIn(
                    "nested", self.run_nxlock("run", *args, "true", expected_status=64).stderr
                )
        self.run_nxlock("run", "x", NXLOCK, "acquire", "--lease", "1", "x", expected_status=64)

    def test_different_lock_is_allowed(self):
        self.run_nxlock("run", "x", NXLOCK, "run", "xx", "true")
        for url in (self.server.url.replace("?", "/1?"), f"{self.server.url}&prefix=other:"):
            self.run_nxlock("run", "x", NXLOCK, "run", "--url", url, "x", "true")

    def test_daemon_can_acquire_after_parent_exits(self):
        delayed_script = (
            'until [ -e go ]; do sleep 0.01; done; "$NXLOCK" run x true; echo $? >status'
        )
        self.run_nxlock("run", "x", "-c", f"({delayed_script}) >/dev/null 2>&1 &")
        (self.directory / "go").touch()
        self.assertEqual(self.read_file("status"), "0")


if __name__ == "__main__":
    unittest.main()
