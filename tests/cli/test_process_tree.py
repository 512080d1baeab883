"""Descendants that leave the command's process group do not outlive the lock."""

import fcntl
import os
import shlex
import signal
import subprocess
import unittest
from pathlib import Path

from harness import (
    NXLOCK,
    CommandTest,
    build_python_command,
    is_alive,
    is_stopped,
    read_process_stat,
    wait_until,
)

# Each descendant inherits a shared flock on "alive", so an exclusive one succeeds only after the
# last has exited. The descendants end by themselves once the test has deleted that file,
# or closed their stdin.
LOCK_ALIVE_FILE = "exec 9>alive; flock -s 9"
IDLE_SCRIPT = "trap '' TERM; echo $$ >pid; while [ -e alive ]; do sleep 0.1; done"
IDLE_COMMAND = shlex.join(["sh", "-c", IDLE_SCRIPT])
ESCAPING_SCRIPTS = {
    "process group": f"timeout 1h {IDLE_COMMAND}; true",
    "session": f"setsid {IDLE_COMMAND} & wait",
    "double fork": f"(setsid {IDLE_COMMAND} &); read -r line",
    "empty environment": f"(env -i setsid {IDLE_COMMAND} &); read -r line",
}
PYTHON_PROLOGUE = """
import os, signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
def write_pid():
    with open("pid", "w") as file:
        print(os.getpid(), file=file)
"""
LEASE_OPTIONS = ("--lease", "3", "--grace", "1")


class TreeTest(CommandTest):
    def start_tree(self, script, options=LEASE_OPTIONS):
        for name in ("pid", "alive"):
            (self.directory / name).unlink(missing_ok=True)
        self.server.send_command("FLUSHALL")
        script = f"echo $PPID >watchdog; {LOCK_ALIVE_FILE}; {script}"
        holder = self.start_holder(*options, "x", script=script)
        self.read_pid("pid")
        return holder

    def start_python_tree(self, source, options=LEASE_OPTIONS):
        command = shlex.join(build_python_command(PYTHON_PROLOGUE + source))
        return self.start_tree(f"exec 8<&0; {command} & read -r line", options)

    def assert_tree_exits_before_next_acquire(self):
        self.run_nxlock("run", "x", "flock", "-n", "alive", "true")

    def replace_watchdog(self, holder):
        def find_replacement():
            for path in Path("/proc").glob("[0-9]*"):
                pid = int(path.name)
                is_group_leader_child = read_process_stat(pid)[1:3] == [str(holder.pid), str(pid)]
                is_candidate = is_group_leader_child and pid != original
                if is_candidate and (path / "comm").read_text() == "nxl-watcher\n":
                    return pid
            return None

        original = self.read_pid("watchdog")
        os.kill(original, signal.SIGKILL)
        wait_until(find_replacement, "the replacement watchdog")


class EscapedDescendants(TreeTest):
    def check_each_escape(self, end_hold):
        for name, script in ESCAPING_SCRIPTS.items():
            with self.subTest(name):
                end_hold(self.start_tree(script))
                self.assert_tree_exits_before_next_acquire()

    def test_revoked_lock(self):
        self.check_each_escape(lambda _: self.run_nxlock("break", "x"))

    def test_shutdown_by_signal(self):
        self.check_each_escape(lambda holder: holder.terminate())

    def test_killed_nxlock(self):
        self.check_each_escape(lambda holder: holder.kill())

    def test_stopped_nxlock(self):
        self.check_each_escape(lambda holder: holder.send_signal(signal.SIGSTOP))

    def test_killed_watchdog(self):
        for number in (signal.SIGTERM, signal.SIGSTOP):
            holder = self.start_tree(ESCAPING_SCRIPTS["empty environment"])
            self.replace_watchdog(holder)
            holder.send_signal(number)
            self.assert_tree_exits_before_next_acquire()

    def test_killed_watchdog_then_killed_nxlock(self):
        for script in (ESCAPING_SCRIPTS["double fork"], f"env -i setsid {IDLE_COMMAND} & wait"):
            holder = self.start_tree(script)
            self.replace_watchdog(holder)
            holder.kill()
            self.assert_tree_exits_before_next_acquire()

    def test_exit_status_survives_killed_watchdog(self):
        holder = self.start_tree("echo $$ >pid; read -r line; exit 7")
        self.replace_watchdog(holder)
        self.release_holder(holder, 7)

    def test_other_process_group_gets_stop_signal(self):
        script = (
            "trap 'echo >stopped; exit' TERM; echo $$ >pid; while [ -e alive ]; do sleep 0.1; done"
        )
        holder = self.start_tree(f"setsid sh -c {shlex.quote(script)} & wait", ("--grace", "1h"))
        holder.terminate()
        self.wait_for_exit(holder, 143)
        self.assertTrue(self.file_exists("stopped"))

    def test_earlier_child_of_nxlock_is_not_signaled(self):
        script = """sleep 600 >/dev/null 2>&1 & echo $! >sidecar
            exec "$NXLOCK" run x -c 'echo $PPID >watchdog; sleep 600'"""
        holder = self.spawn(["sh", "-c", script])
        self.replace_watchdog(holder)
        holder.terminate()
        self.wait_for_exit(holder, 143)
        self.assertTrue(is_alive(self.read_pid("sidecar")))


class LargeTrees(TreeTest):
    def test_thousand_descendants_in_separate_sessions(self):
        holder = self.start_python_tree(
            """
for _ in range(1000):
    subprocess.Popen(["cat"], stdin=8, close_fds=False, start_new_session=True)
write_pid()
""",
            ("--grace", "100ms"),
        )
        holder.terminate()
        self.assert_tree_exits_before_next_acquire()
        self.wait_for_exit(holder, 143)

    def test_deep_chain(self):
        (self.directory / "chain").write_text(
            f'if [ "$1" = 0 ]; then {IDLE_SCRIPT}; else trap "" TERM; setsid sh chain $(($1 - 1)); fi'
        )
        holder = self.start_tree("sh chain 300 & wait", ("--grace", "100ms"))
        holder.terminate()
        self.assert_tree_exits_before_next_acquire()

    def test_descendant_that_keeps_changing_its_pid_and_session(self):
        holder = self.start_python_tree("""
write_pid()
while os.path.exists("alive"):
    if os.fork():
        os._exit(0)
    os.setsid()
""")
        holder.terminate()
        self.assert_tree_exits_before_next_acquire()
        self.wait_for_exit(holder, 143)


class TreeOperations(CommandTest):
    def test_stop_continue_and_kill(self):
        # sh starts a foreground command by vfork(), and cannot stop until that has run exec().
        loop = "while [ -e alive ]; do sleep 0.1 & wait; done"
        script = f"trap 'echo >continued' CONT; echo $$ >pid; {loop}"
        driver = self.spawn(
            [
                os.environ["TREE_DRIVER"],
                f"{LOCK_ALIVE_FILE}; (setsid sh -c {shlex.quote(script)} &)",
            ],
            stdin=subprocess.PIPE,
        )

        def apply_operation(name):
            print(name, file=driver.stdin, flush=True)
            self.assertEqual(driver.stdout.readline(), f"{name}\n")

        pid = self.read_pid("pid")
        apply_operation("stop")
        self.assertTrue(is_stopped(pid))
        apply_operation("continue")
        self.read_file("continued")
        apply_operation("stop")
        (self.directory / "continued").unlink()
        apply_operation("kill")
        self.assertFalse(is_alive(pid) or self.file_exists("continued"))
        with open(self.directory / "alive") as file:
            fcntl.flock(file, fcntl.LOCK_EX)


class NestedSharedRun(CommandTest):
    def test_inherits_hold_ahead_of_waiting_writer(self):
        inner = "echo $NXLOCK_FENCES >inner"
        script = f"""echo $NXLOCK_FENCE >outer; read -r line
            "$NXLOCK" run -s -n x "$NXLOCK" run -s -n --also x y -c '{inner}'"""
        reader = self.start_holder("-s", "x", script=script)
        writer = self.start_waiter("x", "test", "-e", "inner")
        self.release_holder(reader)
        self.wait_for_exit(writer)
        self.assertEqual(self.read_file("inner").split()[1], self.read_file("outer"))

    def test_hold_lasts_until_background_run_exits(self):
        script = """"$NXLOCK" run -s x -c 'echo >started; until [ -e finish ]; do sleep 0.05; done' &
            echo $$ >pid; read -r line"""
        reader = self.start_holder("-s", "x", script=script)
        self.read_file("started")
        print(file=reader.stdin, flush=True)
        wait_until(lambda: not is_alive(self.read_pid("pid")), "the outer command to exit")
        self.run_nxlock("run", "-w", "500ms", "x", "true", expected_status=1)
        (self.directory / "finish").touch()
        self.wait_for_exit(reader)
        self.assertFalse(self.is_locked("x"))

    def test_max_hold_applies_to_inherited_hold(self):
        inner = (NXLOCK, "run", "-s", "--max-hold", "200ms", "x", "sleep", "600")
        self.run_nxlock("run", "-s", "x", *inner, expected_status=75)

    def test_mixed_modes_are_rejected(self):
        for outer, inner in (("-s", "-x"), ("-x", "-s")):
            self.run_nxlock(
                "run", outer, "x", NXLOCK, "run", inner, "x", "true", expected_status=64
            )


if __name__ == "__main__":
    unittest.main()
