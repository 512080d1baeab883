"""Help, usage errors and connection errors."""

import re
import signal
import socket
import unittest
from pathlib import Path

from harness import CommandTest


class Help(CommandTest):
    def test_version(self):
        self.assertRegex(self.run_nxlock("--version").stdout, r"^nxlock \d+\.\d+\.\d+\n$")

    def test_every_subcommand_has_help_with_examples(self):
        del self.env["NXLOCK_URL"]
        names = re.findall(r"^  ([a-z]+)  +\w", self.run_nxlock("--help").stdout, re.MULTILINE)
        self.assertLessEqual({"run", "acquire", "extend", "release"}, set(names))
        for name in names:
            text = self.run_nxlock(name, "--help").stdout
            self.assertIn(f"Usage: nxlock {name} ", text)
            self.assertIn(f"nxlock {name}", text.partition("Examples:")[2])
            self.assertEqual(self.run_nxlock("help", name).stdout, text)

    def test_help_that_cannot_be_written_fails(self):
        self.run_shell('"$NXLOCK" --help >/dev/full', expected_status=74)


class BadInput(CommandTest):
    def test_invalid_arguments_are_reported_and_write_nothing(self):
        too_many_names = [f"--also=n{i}" for i in range(1024)]
        for args, expected_message in [
            ([], "SUBCOMMAND is missing"),
            (["lock"], 'unknown subcommand "lock"'),
            (["\x1b[2J"], r"\x1b[2J"),
            (["run"], "NAME is missing"),
            (["run", "x"], "COMMAND is missing"),
            (["run", "x", "--"], "COMMAND is missing"),
            (["run", "x", "-c"], "STRING"),
            (["run", "x", "-c", "echo", "hi"], "one argument"),
            (["run", "x", "-n", "true"], "-n must come before NAME"),
            (["run", "9"], "descriptor"),
            (["run", "-F", "x", "true"], "renew"),
            (["run", "--unlock", "x", "true"], "nxlock release"),
            (["run", "-nZ", "x", "true"], "unknown option -Z"),
            (["run", "--frob", "x", "true"], "unknown option --frob"),
            (["run", "--heal=yes", "x", "true"], "takes no value"),
            (["run", "-w"], "-w requires a value"),
            (["run", "-w", "soon", "x", "true"], '"soon"'),
            (["run", "-w", "-1", "x", "true"], '"-1"'),
            (["run", "-E", "256", "x", "true"], "0 to 255"),
            (["run", "-E", "", "x", "true"], "0 to 255"),
            (["run", "--lease", "0", "x", "true"], '--lease must be at least 100 ms, not "0"'),
            (["run", "--lease", "31d", "x", "true"], '--lease must be at most 30 days, not "31d"'),
            (["run", "--grace", "3", "--max-hold", "2", "x", "true"], "grace"),
            (["run", "--permits", "0", "x", "true"], "1 to 1000000"),
            (["run", "--permits", "2", "-s", "x", "true"], "mutually exclusive"),
            (["run", "--ticket", "t", "-s", "x", "true"], "--ticket"),
            (["run", "--label", "l" * 129, "x", "true"], "at most 128 bytes long, not 129"),
            (["run", "", "true"], "1 to 1024"),
            (["run", "n" * 1025, "true"], "1 to 1024"),
            (["run", "--also", "", "x", "true"], "--also must be 1 to 1024"),
            (["run", *too_many_names, "x", "true"], "1024 names"),
            (["run", "--url", "http://127.0.0.1", "x", "true"], "redis"),
            (["acquire", "x"], "--lease is missing"),
            (["acquire", "--lease", "1", "x", "y"], 'unexpected argument "y"'),
            (["extend", "x", "id"], "--lease is missing"),
            (["release", "x"], "ID is missing"),
        ]:
            with self.subTest(args=args[:6]):
                result = self.run_nxlock(*args, expected_status=64)
                self.assertIn(expected_message, result.stderr)
                self.assertEqual(result.stdout, "")
        self.assertEqual(self.server.send_command("KEYS", "*"), [])


class Urls(CommandTest):
    def test_there_is_no_default_server(self):
        del self.env["NXLOCK_URL"]
        self.assertIn("NXLOCK_URL=", self.run_nxlock("run", "x", "true", expected_status=64).stderr)

    def test_precedence(self):
        valid_url = self.server.url
        self.env.update(NXLOCK_URL="bad", REDIS_URL=valid_url)
        self.run_nxlock("run", "x", "true", expected_status=64)
        self.run_nxlock("--url", valid_url, "run", "x", "true")
        self.run_nxlock("run", "--url", valid_url, "x", "true")
        self.env.update(NXLOCK_URL="")
        self.run_nxlock("run", "x", "true")

    def test_unreachable_server_exits_69(self):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{unused.getsockname()[1]}"
            args = ("run", "-n", "-E", "0", "--url", f"redis://{address}", "x", "touch", "ran")
            self.assertIn(address, self.run_nxlock(*args, expected_status=69).stderr)
        self.assertFalse(self.file_exists("ran"))

    def test_unresponsive_server_exits_69(self):
        proxy = self.start_proxy()
        proxy.drop_traffic = True
        self.run_nxlock(
            "run", "--url", f"{proxy.url}&timeout=200ms", "x", "true", expected_status=69
        )

    def test_out_of_memory_server_exits_69(self):
        full = self.start_server("--maxmemory", "1")
        result = self.run_nxlock("run", "-n", "--url", full.url, "x", "true", expected_status=69)
        self.assertIn("OOM", result.stderr)


class Passwords(CommandTest):
    def test_wrong_password_is_denied(self):
        url = self.start_server(password="right").url.replace("//", "//:hunter2@")
        self.assertNotIn(
            "hunter2", self.run_nxlock("run", "--url", url, "x", "true", expected_status=77).stderr
        )

    def test_password_is_hidden_from_ps_and_environment(self):
        url = self.start_server(password="hunter2").url.replace("//", "//:hunter2@")
        holder = self.start_holder(f"--url={url}", "x", script="env; read -r line")
        self.assertNotIn(b"hunter2", Path(f"/proc/{holder.pid}/cmdline").read_bytes())
        self.assertNotIn("hunter2", self.release_holder(holder).stdout)

    def test_password_is_hidden_in_usage_errors(self):
        for url in ("redis://:hunter2@127.0.0.1:x", "redis://127.0.0.1:x?password=hunter2"):
            for args in (
                [url],
                [f"--uri={url}", "run"],
                ["run", "--url", url, "x", "true"],
                ["run", "-w", url],
                ["run", "x", f"--url={url}", "true"],
                ["release", "x", "id", url],
            ):
                with self.subTest(args=args):
                    self.assertNotIn("hunter2", self.run_nxlock(*args, expected_status=64).stderr)


class RestartDelay(CommandTest):
    def start_server_with_restart_delay(self, restart_wait):
        return self.start_server().url.replace("restart_wait=0", f"restart_wait={restart_wait}")

    def test_nonblocking_run_waits_and_reports_delay(self):
        result = self.run_nxlock(
            "run", "-n", "--url", self.start_server_with_restart_delay(3), "x", "echo", "ran"
        )
        self.assertEqual(result.stdout, "ran\n")
        self.assertRegex(result.stderr, r"\Anxlock: .+\n\Z")

    def test_signal_interrupts_delay(self):
        process = self.start_nxlock(
            "run", "--url", self.start_server_with_restart_delay("10m"), "x", "true"
        )
        process.stderr.readline()
        process.terminate()
        self.wait_for_exit(process, -signal.SIGTERM)

    def test_extend_and_release_do_not_wait(self):
        ticket = self.run_nxlock("acquire", "--lease", "1", "x").stdout.strip()
        self.env["NXLOCK_URL"] = self.start_server_with_restart_delay("10m")
        self.run_nxlock("release", "x", ticket, expected_status=75)
        self.run_nxlock("extend", "--lease", "1", "x", ticket, expected_status=75)


if __name__ == "__main__":
    unittest.main()
