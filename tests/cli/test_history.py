"""`history`, `status --ran-within`, `--history` and `break --reason`."""

import datetime
import json
import os
import re
import signal
import socket
import time
import unittest

from harness import CommandTest, wait_until

DAY_MS = 86_400_000


class HistoryTest(CommandTest):
    def get_runs(self, name="x"):
        return json.loads(self.run_nxlock("history", "--json", name).stdout)["runs"]

    def get_outcomes(self, name="x"):
        return [(run["outcome"], run["exit_status"]) for run in self.get_runs(name)]

    def get_history_key(self):
        (key,) = self.server.send_command("KEYS", "*history:*")
        return key

    def assert_records_every_outcome(self):
        self.run_nxlock("run", "--history", "x", "true")
        self.run_nxlock("run", "--history", "x", "-c", "exit 3", expected_status=3)
        holder = self.start_holder("--history", "--lease", "2", "x")
        self.assertEqual(self.get_outcomes(), [("running", None), ("failed", 3), ("succeeded", 0)])
        self.run_nxlock("break", "--reason", "disk full", "x")
        self.assertIn('"x" was revoked: disk full', self.wait_for_exit(holder, 75).stderr)
        runs = self.get_runs()
        self.assertEqual([run["outcome"] for run in runs], ["lost", "failed", "succeeded"])
        self.assertEqual([run["reason"] for run in runs], ["disk full", None, None])


class Recording(HistoryTest):
    def test_outcomes(self):
        self.assert_records_every_outcome()
        self.assertRegex(
            self.run_nxlock("history", "x").stdout,
            r"STARTED.*\n.* lost +- .* disk full\n.* failed +3 .*\n.* succeeded +0 .* true",
        )

    def test_fields(self):
        command = ("/bin/sh", "-c", "echo $NXLOCK_FENCE", "secret-argument")
        process = self.start_nxlock("run", "--history", "--label", "night ly", "x", *command)
        fence = int(self.wait_for_exit(process).stdout)
        (run,) = self.get_runs()
        self.assertEqual(
            [run[field] for field in ("host", "pid", "fence", "label", "program")],
            [socket.gethostname(), process.pid, fence, "night ly", "sh"],
        )
        started_at = datetime.datetime.fromisoformat(run["started_at"]).timestamp()
        self.assertEqual(started_at, run["started_at_ms"] // 1000)
        self.assertAlmostEqual(started_at, time.time(), delta=60)
        self.assertGreaterEqual(run["duration_ms"], 0)

    def test_arguments_are_not_stored(self):
        self.run_nxlock("run", "--history", "x", "true", "secret")
        self.run_nxlock("run", "--history", "x", "login --password=a/secret", expected_status=127)
        entries = self.server.send_command("ZRANGE", self.get_history_key(), 0, -1)
        self.assertEqual(len(entries), 2)
        self.assertNotIn("secret", "".join(entries))

    def test_crashed_run_is_lost(self):
        holder = self.start_holder("--history", "--lease", "1", "x")
        os.killpg(holder.pid, signal.SIGKILL)
        wait_until(lambda: not self.is_locked("x"), "the lease to expire")
        self.start_holder("x")
        (run,) = self.get_runs()
        self.assertEqual((run["outcome"], run["duration_ms"]), ("lost", None))

    def test_loss_detected_at_release(self):
        holder = self.start_holder("--history", "x")
        self.run_nxlock("break", "--now", "--reason", "stuck", "x")
        self.assertIn("revoked: stuck", self.release_holder(holder, 75).stderr)
        self.assertEqual(self.get_outcomes(), [("lost", None)])

    def test_only_periodic_once_records_by_default(self):
        self.run_nxlock("run", "a", "true")
        self.run_nxlock("once", "--for", "1m", "b", "true")
        self.run_nxlock("cached", "--ttl", "1m", "c", "true")
        self.assertEqual(self.server.send_command("KEYS", "*history:*"), [])
        self.assertIn("No run", self.run_nxlock("history", "a").stdout)
        for _ in range(2):
            self.run_nxlock("once", "--every", "1d", "d", "true")
            self.run_nxlock("once", "--history", "--for", "1m", "e", "true")
            self.run_nxlock("cached", "--history", "--ttl", "1m", "f", "true")
        for name in "def":
            self.assertEqual(self.get_outcomes(name), [("succeeded", 0)])

    def test_each_ticket_step_is_a_run(self):
        ticket = self.run_nxlock("acquire", "--lease", "1m", "x").stdout.strip()
        self.run_nxlock("run", "--history", "--ticket", ticket, "x", "true")
        self.run_nxlock("run", "--history", "--ticket", ticket, "x", "false", expected_status=1)
        self.assertEqual([run["program"] for run in self.get_runs()], ["false", "true"])

    def test_history_is_bounded(self):
        self.run_shell('for i in {1..103}; do "$NXLOCK" run --history x -c "exit $i"; done', 103)
        self.assertEqual([status for _, status in self.get_outcomes()], list(range(103, 3, -1)))

    def test_retention_is_35_days_or_three_periods(self):
        for period, expected_days in (("1d", 35), ("30d", 90), ("3650d", 10950)):
            self.server.send_command("FLUSHALL")
            self.run_nxlock("once", "--every", period, "x", "true")
            ttl_ms = self.server.send_command("PTTL", self.get_history_key())
            self.assertAlmostEqual(ttl_ms / DAY_MS, expected_days, delta=0.01)

    def test_recording_failure_does_not_fail_the_job(self):
        self.run_nxlock("run", "--history", "x", "true")
        self.server.send_command("SET", self.get_history_key(), "wrong type")
        result = self.run_nxlock("run", "--history", "x", "echo", "ran")
        self.assertEqual(result.stdout, "ran\n")
        self.assertIn("cannot record the run", result.stderr)
        holder = self.start_holder("--lease", "2", "x")
        self.assertIn("cannot record", self.run_nxlock("break", "--reason", "r", "x").stderr)
        self.wait_for_exit(holder, 75)

    def test_malformed_entry_is_skipped(self):
        self.run_nxlock("run", "--history", "x", "true")
        for entry in ("garbage", "1 ab s 0 0 not-an-id p ", "1 ab z 0 0 x p "):
            self.server.send_command("ZADD", self.get_history_key(), 1, entry)
        self.assertEqual(self.get_outcomes(), [("succeeded", 0)])


class Revocation(HistoryTest):
    def test_reason_reaches_only_the_selected_unrecorded_holder(self):
        first, second = (self.start_holder("-s", "--lease", "2", "x") for _ in range(2))
        owner = json.loads(self.run_nxlock("status", "--json", "x").stdout)["holders"][0]["owner"]
        self.run_nxlock("break", "--owner", owner, "--reason", "a\033b", "x")
        self.assertIn(r"revoked: a\x1bb", self.wait_for_exit(first, 75).stderr)
        self.release_holder(second)
        (run,) = self.get_runs()
        self.assertEqual((run["outcome"], run["pid"], run["program"]), ("lost", first.pid, "sh"))

    def test_free_lock_gets_no_history(self):
        self.run_nxlock("break", "--reason", "unused", "x")
        self.assertEqual(self.server.send_command("KEYS", "*history:*"), [])

    def test_usage_errors(self):
        self.run_nxlock("break", "--reason", "r" * 257, "x", expected_status=64)
        self.run_nxlock("break", "--reason", "r", "--expire", "1", "x", expected_status=64)
        self.run_nxlock("status", "--watch", "--ran-within", "1", "x", expected_status=64)


class Status(HistoryTest):
    def test_ran_within(self):
        check = ("status", "--ran-within", "1h", "x")
        self.assertIn("no successful run", self.run_nxlock(*check, expected_status=1).stdout)
        self.run_nxlock("run", "--history", "x", "false", expected_status=1)
        self.assertIn("latest run: failed", self.run_nxlock(*check, expected_status=1).stdout)
        self.run_nxlock("run", "--history", "x", "true")
        self.run_nxlock(*check)
        key = self.get_history_key()
        (entry,) = self.server.send_command("ZRANGE", key, -1, -1)
        self.server.send_command("ZINCRBY", key, -7200 * 10**6, entry)
        self.assertIn("succeeded 2h00m ago", self.run_nxlock(*check, expected_status=1).stdout)
        self.run_nxlock("status", "--ran-within", "2h30m", "x")

    def test_program_shares_the_label_field_of_the_owner_id(self):
        for label, expected_program in (("", "sh"), ("l" * 125, "s"), ("l" * 128, None)):
            holder = self.start_holder("--label", label, "x")
            lock = json.loads(self.run_nxlock("status", "--json", "x").stdout)
            self.assertEqual(
                (lock["holders"][0]["label"], lock["holders"][0]["program"]),
                (label or None, expected_program),
            )
            # Version 0.1 accepts seven fields, the last of at most 128 decoded bytes.
            (*_, label_field) = fields = lock["holders"][0]["owner"].split(":")
            self.assertEqual(len(fields), 7)
            self.assertLessEqual(len(re.sub("%..", "_", label_field)), 128)
            self.release_holder(holder)


class Deployments(HistoryTest):
    def test_acl_line_of_the_first_release(self):
        server = self.start_server()
        rules = """~lock:* resetchannels &lock:* -@all +hello +ping +select +eval +evalsha +time
            +type +exists +get +mget +getrange +strlen +set +del +pttl +pexpire +pexpireat +zadd
            +zrem +zcard +zscore +zmscore +zrange +zrangebyscore +zremrangebyscore +publish
            +subscribe +unsubscribe +pubsub"""
        server.send_command("ACL", "SETUSER", "locker", "on", ">secret", *rules.split())
        self.env["NXLOCK_URL"] = server.url.replace("//", "//locker:secret@")
        self.assert_records_every_outcome()

    def test_redisson_format(self):
        self.env["NXLOCK_URL"] += "&format=redisson"
        self.assert_records_every_outcome()

    def test_cluster(self):
        self.env["NXLOCK_URL"] = self.start_cluster().url
        self.assert_records_every_outcome()

    def test_quorum_merges_and_tolerates_a_failed_server(self):
        servers = self.start_quorum()
        self.assert_records_every_outcome()
        servers[0].send_command("FLUSHALL")
        servers[1].stop()
        self.run_nxlock("run", "--history", "x", "true")
        self.assertEqual(len(self.get_runs()), 4)


if __name__ == "__main__":
    unittest.main()
