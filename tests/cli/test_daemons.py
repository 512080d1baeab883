"""Stop signals, systemd notifications, and a server that is unavailable at the start."""

import json
import os
import signal
import socket
import subprocess
import unittest

from harness import TIMEOUT_SECONDS, CommandTest, build_python_command, is_alive, wait_until


class StopSignals(CommandTest):
    def test_stop_signal_replaces_sigterm(self):
        script = "trap 'echo INT; exit 130' INT; echo; while :; do sleep 0.05; done"
        for name, end_hold, expected_status in (
            ("INT", lambda holder: holder.terminate(), 130),
            ("sigint", lambda _: self.run_nxlock("break", "x"), 75),
            ("2", lambda holder: holder.kill(), -signal.SIGKILL),
        ):
            options = ("--lease", "4", "--grace", "1h", "--stop-signal", name)
            holder = self.start_holder(*options, "x", script=script)
            holder.stdout.readline()
            end_hold(holder)
            self.assertEqual(holder.stdout.readline(), "INT\n")
            self.wait_for_exit(holder, expected_status)

    def test_child_target_lets_command_stop_its_workers(self):
        script = """sleep 600 & worker=$!
            trap 'kill -USR1 $worker; wait $worker; echo $? >status; exit 0' TERM
            echo >ready; wait"""
        for end_hold, expected_status in (
            (lambda holder: holder.terminate(), 0),
            (lambda _: self.run_nxlock("break", "x"), 75),
        ):
            options = ("--lease", "4", "--grace", "1h", "--signal-target", "child")
            holder = self.start_holder(*options, "x", script=script)
            self.read_file("ready")
            end_hold(holder)
            self.wait_for_exit(holder, expected_status)
            self.assertEqual(int(self.read_file("status")), 128 + signal.SIGUSR1)
            (self.directory / "ready").unlink()

    def test_child_target_terminates_remaining_workers(self):
        options = ("--grace", "1h", "--signal-target", "child")
        holder = self.start_holder(*options, "x", script="sleep 600 & echo $! >pid; wait")
        pid = self.read_pid("pid")
        holder.terminate()
        self.wait_for_exit(holder, 143)
        self.assertFalse(is_alive(pid))

    def test_every_terminating_signal_is_forwarded(self):
        names = ("KILL", "STOP", "CHLD", "CONT", "TSTP", "TTIN", "TTOU", "URG")
        numbers = sorted(
            map(int, signal.valid_signals() - {signal.Signals[f"SIG{n}"] for n in names})
        )
        source = f"""
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {numbers})
print(flush=True)
for _ in {numbers}:
    print(int(signal.sigwait({numbers})), flush=True)
"""
        process = self.start_nxlock("run", "x", *build_python_command(source))
        process.stdout.readline()
        for number in numbers:
            process.send_signal(number)
            self.assertEqual(process.stdout.readline(), f"{number}\n")
        self.wait_for_exit(process)

    def test_signal_to_parent_reaches_nxlock(self):
        self.run_nxlock("run", "x", "-c", "kill $PPID; exec sleep 600", expected_status=143)

    def test_shutdown_grace_may_exceed_validity_time(self):
        cleanup = "until [ -e finish ]; do sleep 0.05; done; echo >finished; exit"
        worker = f'trap "{cleanup}" TERM; echo >ready; while :; do sleep 0.05; done'
        options = ("--lease", "3", "--grace", "1h")
        holder = self.start_holder(*options, "x", script=f"sh -c '{worker}' & wait")
        self.read_file("ready")
        holder.terminate()
        self.run_nxlock("run", "-w", "4", "x", "true", expected_status=1)
        (self.directory / "finish").touch()
        self.wait_for_exit(holder, 143)
        self.assertTrue(self.file_exists("finished"))

    def test_invalid_values(self):
        for option, value in (
            ("--stop-signal", "0"),
            ("--stop-signal", "SIG"),
            ("--stop-signal", "STOP"),
            ("--signal-target", "all"),
        ):
            result = self.run_nxlock("run", option, value, "x", "true", expected_status=64)
            self.assertIn(f"{option} must", result.stderr)


class Notifications(CommandTest):
    def start_service(self, *args, **variables):
        self.manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.manager.settimeout(TIMEOUT_SECONDS)
        self.manager.bind(path := str(self.directory / "notify"))
        self.service = self.start_nxlock(*args, env=self.env | variables | {"NOTIFY_SOCKET": path})

    def receive_message(self):
        """Returns the text and the descriptor count of a message, which must be from nxlock."""
        text, controls, _, _ = self.manager.recvmsg(4096, 1024)
        values = {kind: memoryview(data).cast("i") for _, kind, data in controls}
        self.assertEqual(values[socket.SCM_CREDENTIALS][0], self.service.pid)
        descriptors = values.get(socket.SCM_RIGHTS, [])
        for descriptor in descriptors:
            os.close(descriptor)
        return text.decode(), len(descriptors)

    def wait_for_message(self, text):
        wait_until(lambda: text in self.receive_message()[0], f"a message with {text}")

    def test_standby_is_ready_and_shows_current_holder(self):
        first = self.start_holder("x")
        second = self.start_waiter("--label", "second", "x", "sleep", "600")
        self.start_service("run", "x", "true")
        self.assertRegex(self.receive_message()[0], rf"^READY=1\nSTATUS=waiting.*\b{first.pid}\b")
        self.release_holder(first)
        self.wait_for_message(f":{second.pid}, second")
        second.terminate()
        self.wait_for_message('STATUS=holding "x"')
        self.wait_for_exit(self.service)

    def test_standby_sends_keep_alives(self):
        self.start_holder("x")
        self.start_service("run", "x", "true", WATCHDOG_USEC="300000")
        self.wait_for_message("WATCHDOG=1")

    def test_command_notifications_are_relayed(self):
        source = r"""
import os, socket
sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
sender.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\0"))
sender.send(b"MAINPID=%d\nREADY=1" % os.getpid())
socket.send_fds(sender, [b"FDSTORE=1"], [0])
"""
        self.start_service("run", "x", *build_python_command(source))
        self.wait_for_exit(self.service)
        self.assertEqual(
            [self.receive_message() for _ in range(3)],
            [('STATUS=holding "x"', 0), ("READY=1", 0), ("FDSTORE=1", 1)],
        )


class UnavailableAtStart(CommandTest):
    COMMANDS = (
        ("run", "-w", "1h"),
        ("once", "--every", "1d"),
        ("cached", "--ttl", "1", "-w", "1h"),
    )

    def start_retrying_commands(self, url):
        processes = [
            self.start_nxlock(*args, "--verbose", "--url", url, args[0], "touch", args[0])
            for args in self.COMMANDS
        ]
        for process in processes:
            self.assertTrue(any("waiting: " in line for line in process.stderr), process.args)
        return processes

    def assert_commands_run(self, processes):
        for process, args in zip(processes, self.COMMANDS, strict=True):
            self.wait_for_exit(process)
            self.assertTrue(self.file_exists(args[0]))

    def test_server_down(self):
        path = self.directory / "socket"
        processes = self.start_retrying_commands(f"unix://{path}?restart_wait=0")
        path.symlink_to(self.server.socket_path)
        self.assert_commands_run(processes)

    def test_server_at_maxclients(self):
        server = self.start_server()
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(b"CONFIG SET maxclients 1\r\n")
            self.assertEqual(connection.recv(64), b"+OK\r\n")
            processes = self.start_retrying_commands(server.url)
            connection.sendall(b"CONFIG SET maxclients 100\r\n")
            self.assert_commands_run(processes)

    def test_server_busy_with_script(self):
        server = self.start_server("--lua-time-limit", "1")
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(b'EVAL "while true do end" 0\r\n')
            wait_until(lambda: not server.responds_to_ping(), "the BUSY state")
            processes = self.start_retrying_commands(server.url)
            server.send_command("SCRIPT", "KILL")
        self.assert_commands_run(processes)

    def test_signal_ends_retries(self):
        full_server = self.start_server("--maxmemory", "1")
        for url in (f"unix://{self.directory}/socket", full_server.url):
            for process in self.start_retrying_commands(url):
                process.terminate()
                self.wait_for_exit(process, -signal.SIGTERM)

    def test_retries_are_bounded(self):
        url = f"unix://{self.directory}/socket"
        for args in (
            ("run", "-w", "200ms"),
            ("once", "--every", "1"),
            ("once", "-n", "--for", "1"),
        ):
            self.run_nxlock(*args, "--url", url, "x", "true", expected_status=69)


class HolderReports(CommandTest):
    def test_timeout_names_holder(self):
        holder = self.start_holder("--label", "nightly", "x")
        for args in (
            ("run", "-w", "200ms", "x", "true"),
            ("acquire", "-w", "200ms", "--lease", "1", "x"),
        ):
            error = self.run_nxlock(*args, expected_status=1).stderr
            self.assertRegex(error, rf"timed out: .*\b{holder.pid}\b")
            self.assertIn("nightly", error)

    def test_status_watch_follows_holder(self):
        watcher = self.start_nxlock("status", "--watch", "--json", "x", stderr=subprocess.DEVNULL)

        def read_holder_pids():
            return [holder["pid"] for holder in json.loads(watcher.stdout.readline())["holders"]]

        self.assertEqual(read_holder_pids(), [])
        holder = self.start_holder("x")
        self.assertEqual(wait_until(read_holder_pids, "the holder"), [holder.pid])


if __name__ == "__main__":
    unittest.main()
