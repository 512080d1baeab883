"""Job control, driven through an interactive bash on a pseudo-terminal."""

import fcntl
import os
import re
import select
import signal
import struct
import termios
import unittest

from harness import CommandTest, is_alive, is_stopped, read_process_stat, wait_until

CTRL_C, CTRL_Z = "\x03", "\x1a"

# Commands to run under the lock. IDLE_COMMAND never accesses the terminal.
IDLE_COMMAND = "sh -c 'echo $$ >pid; exec sleep 600'"
READER_COMMAND = "sh -c 'echo $$ >pid; read -r a; echo got-$a; read -r a; echo got-$a'"


class TerminalTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.master, slave = os.openpty()
        self.addCleanup(os.close, self.master)
        self.env.update(PS1="[$?]$ ", TERM="dumb", HISTFILE="", LESS="-d", LESSHISTFILE="-")
        self.env["PATH"] = f"{os.path.dirname(self.env['NXLOCK'])}:{self.env['PATH']}"
        bash = ["bash", "--norc", "--noprofile", "--noediting", "-i"]
        self.spawn(
            ["sh", "-c", f'exec "$@" <>{os.ttyname(slave)} >&0 2>&0', "sh", *bash],
            stdout=slave,
        )
        os.close(slave)
        self.screen = ""
        self.expect_status(0)

    def send_keys(self, keys):
        os.write(self.master, keys.encode())

    def wait_for_pattern(self, pattern):
        """Waits for `pattern` on the screen, and returns the output up to the end of the match."""

        def poll_screen():
            while select.select([self.master], [], [], 0)[0]:
                self.screen += os.read(self.master, 4096).decode(errors="replace")
            return re.search(pattern, self.screen)

        try:
            end = wait_until(poll_screen, pattern).end()
        except AssertionError:
            self.fail(f"no {pattern!r} in {self.screen!r}")
        consumed_output, self.screen = self.screen[:end], self.screen[end:]
        self.assertNotIn("Sanitizer", consumed_output)
        return consumed_output

    def expect_status(self, expected_status):
        consumed_output = self.wait_for_pattern(r"\[\d+\]\$ ")
        self.assertTrue(consumed_output.endswith(f"[{expected_status}]$ "), consumed_output)
        return consumed_output

    def run_script(self, text, shell="bash"):
        (self.directory / "script").write_text(text)
        self.send_keys(f"{shell} script\n")

    def send_line_and_expect_echo(self, word):
        self.send_keys(f"{word}\n")
        self.wait_for_pattern(f"got-{word}")

    def page_through_less(self):
        """Pages through the output of seq in less, and quits."""
        self.wait_for_pattern(r"\b20\b")
        self.send_keys("5000g")
        self.wait_for_pattern(r"\b5010\b")
        self.assertTrue(self.is_locked("x"))
        self.send_keys("q")
        self.assertNotIn("Stopped", self.expect_status(0))

    def suspend_job(self):
        """Types Ctrl-Z, and returns the command's pid once it and nxlock have stopped."""
        pid = self.read_pid("pid")
        self.send_keys(CTRL_Z)
        self.assertIn("Stopped", self.expect_status(128 + signal.SIGTSTP))
        watchdog_pid = read_process_stat(pid)[1]
        nxlock_pid = read_process_stat(watchdog_pid)[1]
        wait_until(lambda: is_stopped(pid) and is_stopped(nxlock_pid), "the job to stop")
        return pid


class InteractiveShell(TerminalTest):
    def test_command_is_in_the_foreground(self):
        check = "set -- $(cat /proc/$$/stat); test $5 = $8"
        self.send_keys(f"nxlock run x sh -c '{check}'\n")
        self.expect_status(0)

    def test_reports_holder_while_waiting(self):
        holder = self.start_holder("--label", "nightly", "x")
        self.send_keys("nxlock run x true\n")
        self.wait_for_pattern("waiting: .*nightly")
        self.release_holder(holder)
        self.expect_status(0)

    def test_ctrl_c_aborts_shell_loop(self):
        self.send_keys(f"for i in 1 2; do nxlock run x {IDLE_COMMAND}; touch continued; done\n")
        self.read_pid("pid")
        self.send_keys(CTRL_C)
        self.expect_status(130)
        self.assertFalse(self.file_exists("continued") or self.is_locked("x"))

    def test_ctrl_z_bg_fg(self):
        self.send_keys(f"nxlock run --lease 1m x {READER_COMMAND}\n")
        self.send_line_and_expect_echo("one")
        self.suspend_job()
        self.send_keys("bg; wait %1\n")
        self.expect_status(128 + signal.SIGTTIN)
        self.send_keys("fg\n")
        self.send_line_and_expect_echo("two")
        self.expect_status(0)

    def test_job_suspended_past_its_lease_does_not_resume(self):
        self.send_keys(f"nxlock run --lease 2 x {READER_COMMAND}\n")
        pid = self.suspend_job()
        successor = self.start_holder("x")
        self.assertFalse(is_alive(pid))
        self.send_keys("fg\n")
        self.expect_status(75)
        self.release_holder(successor)

    def test_suspended_job_can_be_killed(self):
        self.send_keys(f"nxlock run --lease 1h x {READER_COMMAND}\n")
        self.suspend_job()
        self.send_keys("kill %1\n")
        wait_until(lambda: not self.is_locked("x"), "the release")

    def test_background_start_keeps_foreground_group(self):
        self.send_keys(f"nxlock run --lease 1m x {READER_COMMAND} & wait %1\n")
        self.expect_status(128 + signal.SIGTTIN)
        self.send_keys("fg\n")
        self.send_line_and_expect_echo("one")
        self.send_line_and_expect_echo("two")
        self.expect_status(0)

    def test_orphaned_background_job_does_not_hang(self):
        delayed_reader = (
            "sh -c 'echo $$ >pid; until [ -e go ]; do sleep 0.01; done; read -r a </dev/tty'"
        )
        self.send_keys(f"(nxlock run x {delayed_reader} &)\n")
        self.expect_status(0)
        self.read_pid("pid")
        (self.directory / "go").touch()
        wait_until(lambda: not self.is_locked("x"), "the release")

    def test_command_substitution(self):
        self.send_keys(f'echo "$(nxlock run x {READER_COMMAND})"\none\ntwo\n')
        self.wait_for_pattern(r"got-one\s+got-two")
        self.expect_status(0)

    def test_nested_runs(self):
        self.send_keys(f"nxlock run x nxlock run y {READER_COMMAND}\n")
        self.send_line_and_expect_echo("one")
        self.suspend_job()
        self.send_keys("fg\n")
        self.send_line_and_expect_echo("two")
        self.expect_status(0)


class Pipeline(TerminalTest):
    def test_pager_can_read_terminal(self):
        self.send_keys("nxlock run x sh -c 'exec seq 1000000' | less\n")
        self.page_through_less()

    def test_both_pipeline_stages_can_read_terminal(self):
        first = "sh -c 'read -r a; echo $a; until [ -e done ]; do sleep 0.01; done'"
        second = "sh -c 'read -r a; echo got-$a; read -r a </dev/tty; echo got-$a; touch done'"
        self.send_keys(f"nxlock run x {first} | {second}\n")
        self.send_line_and_expect_echo("one")
        self.send_line_and_expect_echo("two")
        self.expect_status(0)

    def test_ctrl_z_and_ctrl_c(self):
        self.send_keys(f"nxlock run --lease 1m x {IDLE_COMMAND} | cat\n")
        pid = self.suspend_job()
        self.send_keys("fg\n")
        wait_until(lambda: not is_stopped(pid), "the command to resume")
        self.send_keys(CTRL_C)
        self.expect_status(130)
        self.assertFalse(is_alive(pid) or self.is_locked("x"))

    def test_sigwinch_is_forwarded(self):
        exit_on_sigwinch = "trap exit WINCH; echo $$ >pid; while :; do sleep 0.01; done"
        self.send_keys(f"nxlock run x sh -c '{exit_on_sigwinch}' | cat\n")
        self.read_pid("pid")
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 50, 100, 0, 0))
        self.expect_status(0)


class Script(TerminalTest):
    def test_foreground_is_restored_to_script(self):
        self.run_script(f"nxlock run --lease 1m x {READER_COMMAND}; read -r a; echo got-$a")
        self.send_line_and_expect_echo("one")
        self.suspend_job()
        self.send_keys("fg\n")
        self.send_line_and_expect_echo("two")
        self.send_line_and_expect_echo("three")
        self.expect_status(0)

    def test_shell_as_the_command(self):
        self.run_script("PS1='inner> ' nxlock run x bash --norc -i; read -r a; echo got-$a")
        self.wait_for_pattern("inner> ")
        self.send_keys(f"{READER_COMMAND}; exit\n")
        self.read_pid("pid")
        for word in ("one", "two", "three"):
            self.send_line_and_expect_echo(word)
        self.expect_status(0)

    def test_pipeline_into_less(self):
        self.run_script("nxlock run x seq 1000000 | less")
        self.page_through_less()

    def test_ctrl_c_ends_the_script(self):
        for shell in ("bash", "sh"):
            for command in (IDLE_COMMAND, READER_COMMAND):
                self.run_script(f"nxlock run x {command}; touch continued", shell)
                self.read_pid("pid")
                if command == READER_COMMAND:
                    self.send_line_and_expect_echo("one")
                self.send_keys(CTRL_C)
                self.expect_status(130)
                wait_until(lambda: not self.is_locked("x"), "the release")
                self.assertFalse(self.file_exists("continued"))
                (self.directory / "pid").unlink()

    def test_script_stays_in_foreground_during_background_run(self):
        self.run_script(f"nxlock run x {IDLE_COMMAND} & read -r a; echo got-$a; kill $!; wait")
        pid = self.read_pid("pid")
        self.assertNotEqual(os.tcgetpgrp(self.master), pid)
        self.send_line_and_expect_echo("one")
        self.expect_status(0)


if __name__ == "__main__":
    unittest.main()
