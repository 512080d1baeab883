"""Runs the commands of docs/jobs.md, with stubs that log their name in place of the jobs."""

import json
import re
import shlex
import unittest
from pathlib import Path

from harness import NXLOCK, CommandTest

PAGE = Path(__file__).resolve().parents[2] / "docs/jobs.md"
PROGRAMS = """backup-database send-invoices sync-mirrors queue-worker migrate-schema build-report
    roll-out"""


def read_code_blocks(heading):
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)


class JobsPage(CommandTest):
    def setUp(self):
        super().setUp()
        for program in PROGRAMS.split():
            self.write_stub(program)
        (self.directory / "nxlock").symlink_to(NXLOCK)
        self.env["PATH"] = f"{self.directory}:{self.env['PATH']}"

    def write_stub(self, program, exit_status=0):
        path = self.directory / program
        path.write_text(f"#!/bin/sh\necho {program} >>log\nexit {exit_status}\n")
        path.chmod(0o755)

    def read_log(self):
        return self.read_file("log").split()

    def run_on_three_hosts(self, arguments):
        for process in [self.spawn(arguments) for _ in range(3)]:
            self.wait_for_exit(process)

    def run_crontab(self):
        (crontab,) = read_code_blocks("Cron")
        for line in crontab.splitlines()[1:]:
            self.run_on_three_hosts(["sh", "-c", line.split(maxsplit=5)[5]])

    def test_crontab(self):
        self.run_crontab()
        # A five-minute period can end between two hosts.
        self.assertEqual(self.read_log()[:3], ["backup-database", "send-invoices", "sync-mirrors"])

    def test_systemd_unit(self):
        (unit,) = read_code_blocks("A daemon under systemd")
        unit = unit.replace("/usr/bin/nxlock", NXLOCK)
        (self.directory / "worker.service").write_text(unit)
        result = self.run_shell("systemd-analyze verify ./worker.service")
        self.assertNotIn("worker.service", result.stdout + result.stderr)
        self.wait_for_exit(self.spawn(shlex.split(re.search("ExecStart=(.*)", unit)[1])))
        self.assertEqual(self.read_log(), ["queue-worker"])

    def test_kubernetes_cron_job(self):
        (manifest,) = read_code_blocks("Kubernetes")
        for command in re.findall("command: (.*)", manifest):
            self.run_on_three_hosts(json.loads(command))
        self.assertEqual(self.read_log(), ["migrate-schema", "build-report"])

    def test_deploy_releases_after_success_and_failure(self):
        (script,) = read_code_blocks("A deploy in several steps")
        self.run_shell(script)
        self.write_stub("migrate-schema", exit_status=3)
        self.run_shell(script, expected_status=3)
        self.assertEqual(self.read_log(), ["migrate-schema", "roll-out", "migrate-schema"])
        self.assertFalse(self.is_locked("deploy"))

    def test_monitoring(self):
        check, diagnosis = read_code_blocks("Monitoring")
        self.run_shell(check, expected_status=2)
        self.run_crontab()
        self.run_shell(check)
        holder = self.start_holder("--lease", "2", "backup")
        self.assertIn("backup-database", self.run_shell(f"set -e\n{diagnosis}").stdout)
        self.assertIn("stuck on NFS", self.wait_for_exit(holder, 75).stderr)
        self.env["NXLOCK_URL"] = f"unix://{self.directory}/missing-socket"
        self.run_shell(check, expected_status=3)


if __name__ == "__main__":
    unittest.main()
