"""Text and JSON output of status, list, break and doctor."""

import json
import os
import re
import signal
import socket
import unicodedata
import unittest

from harness import CommandTest, wait_until

# These JSON fields are a public interface: fields may be added, but never renamed.
LOCK_FIELDS = """name key server database servers answered kind permits used_permits holder_count
    holders waiter_count waiters epoch_state restart_delay_ms"""
HOLDER_FIELDS = """owner host pid label program fence weight age_ms lease_left_ms foreign
    never_expires broken servers"""
WAITER_FIELDS = "owner kind host pid label program weight waited_ms"
REPORT_FIELDS = "healthy topology lock_status lock_error servers promises notes"
SERVER_FIELDS = """address error version round_trip_us eviction_policy max_memory persistence
    replicas missing_rights acl_line epoch_id epoch_state restart_delay_ms min_restart_wait_ms
    max_restart_wait_ms verified unverified"""
GUARANTEE_FIELDS = "name statement verdict reason"
GUARANTEE_NAMES = "exclusion holder_knows_first fences_rise owner_only expiry order no_residue"

UNPRINTABLE_NAME = os.fsdecode(b"a\n\x1b[2J\xff\\\xe2\x80\xae")
UNPRINTABLE_NAME_ESCAPED = r"a\x0a\x1b[2J\xff\\\xe2\x80\xae"


def get_display_width(text):
    return sum(2 if unicodedata.east_asian_width(item) == "W" else 1 for item in text)


class InspectionTest(CommandTest):
    def run_json(self, *args, expected_status=0):
        return json.loads(self.run_nxlock(*args, "--json", expected_status=expected_status).stdout)

    def assert_fields(self, actual, names):
        self.assertEqual(list(actual), names.split())


class Status(InspectionTest):
    def test_shows_holder_and_waiters_in_order(self):
        holder = self.start_holder("--label", "nightly", "x", script="echo $NXLOCK_FENCE >f; cat")
        first = self.start_waiter("--label", "first", "x", "true")
        second = self.start_waiter("-s", "x", "true")

        lock = self.run_json("status", "x")
        self.assert_fields(lock, LOCK_FIELDS)
        self.assert_fields(lock["holders"][0], HOLDER_FIELDS)
        self.assert_fields(lock["waiters"][0], WAITER_FIELDS)
        self.assertEqual(lock["server"], f"127.0.0.1:{self.server.port}")
        self.assertEqual(
            [lock["holders"][0][field] for field in ("host", "pid", "label", "fence")],
            [socket.gethostname(), holder.pid, "nightly", int(self.read_file("f"))],
        )
        self.assertEqual(
            [(item["pid"], item["kind"], item["label"]) for item in lock["waiters"]],
            [(first.pid, "exclusive", "first"), (second.pid, "shared", None)],
        )
        self.assertRegex(
            self.run_nxlock("status", "x").stdout,
            rf"(?s)key +lock:x\n.*holder +{re.escape(lock['holders'][0]['owner'])}\n"
            rf".*1 +\S+:{first.pid} +exclusive .* first\n +2 +\S+:{second.pid} +shared",
        )

    def test_free_lock_exits_zero(self):
        self.assertRegex(self.run_nxlock("status", "x").stdout, "kind +free")
        self.assertEqual(self.run_json("status", "x")["holders"], [])

    def test_foreign_holder_that_never_expires_is_flagged(self):
        self.server.send_command("SET", "lock:x", b"to\0ken")
        self.assertRegex(self.run_nxlock("status", "x").stdout, "(?s)not an nxlock.*never expires")
        holder = self.run_json("status", "x")["holders"][0]
        self.assert_fields(holder, HOLDER_FIELDS)
        self.assertEqual(
            [holder[f] for f in ("owner", "pid", "lease_left_ms", "foreign", "never_expires")],
            [r"to\x00ken", None, None, True, True],
        )


class List(InspectionTest):
    def test_lists_every_kind_sorted_by_name(self):
        self.start_holder("--permits", "3", "d")
        self.start_holder("-s", "c")
        self.start_holder("-s", "c")
        self.run_nxlock("once", "--for", "1h", "b", "true")
        self.run_nxlock("acquire", "--lease", "1h", "a")
        self.server.send_command("MSET", "lock:e", "token", "data", "not a lock")

        locks = self.run_json("list")
        self.assert_fields(locks[0], LOCK_FIELDS)
        self.assertEqual(
            [f"{item['name']} {item['kind']} {item['holder_count']}" for item in locks],
            ["a exclusive 1", "b done 1", "c shared 2", "d semaphore 1", "e foreign 1"],
        )
        self.assertRegex(
            self.run_nxlock("list", "[c-e]").stdout,
            r"^NAME .*\nc +shared +\S+ \+1 .*\nd +semaphore 1/3 .*\ne +foreign +token +- +never",
        )
        self.assertEqual(self.run_json("list", "z*"), [])

    def test_names_are_escaped_and_columns_aligned(self):
        for name in ("plain", UNPRINTABLE_NAME, "秒杀:商品42"):
            self.run_nxlock("acquire", "--lease", "1h", "--label", name, name)
        expected_names = [UNPRINTABLE_NAME_ESCAPED, "plain", "秒杀:商品42"]
        title, *rows = self.run_nxlock("list").stdout.splitlines()
        for row, name in zip(rows, expected_names, strict=True):
            self.assertEqual((row.split()[0], row.split()[-1]), (name, name))
            self.assertEqual(get_display_width(row.partition("exclusive")[0]), title.index("KIND"))
        self.assertEqual([lock["name"] for lock in self.run_json("list")], expected_names)
        self.assertEqual(
            self.run_nxlock("status", UNPRINTABLE_NAME).stdout.count(UNPRINTABLE_NAME_ESCAPED), 3
        )

    def test_failure_prints_no_list(self):
        server = self.start_server("--user", "default", "on", "nopass", "~*", "+@all", "-scan")
        for format_options in ((), ("--json",)):
            result = self.run_nxlock(
                "--url", server.url, "list", *format_options, expected_status=77
            )
            self.assertEqual(result.stdout, "")
            self.assertIn("scan", result.stderr)

    def test_watch_appends_listings_to_pipe(self):
        watch = self.start_nxlock("list", "--watch", "--json")
        self.assertEqual(watch.stdout.readline(), "[]\n")
        self.run_nxlock("acquire", "--lease", "1h", "x")
        wait_until(lambda: watch.stdout.readline() == "[\n", "a list with the lock")
        self.assertEqual(json.loads(watch.stdout.readline())["name"], "x")


class Break(InspectionTest):
    def test_holder_exits_before_waiter_acquires(self):
        cleanup_script = "trap 'echo >sigterm-received; read -r line; echo old >>order; exit' TERM; sleep 600 & wait"
        holder = self.start_holder("--lease", "8", "--grace", "3.9", "x", script=cleanup_script)
        waiter = self.start_waiter("x", "-c", "echo new >>order")

        self.assertRegex(self.run_nxlock("break", "x").stdout, rf"(?s)^broke .*pid +{holder.pid}\n")
        self.read_file("sigterm-received")
        self.assertRegex(self.run_nxlock("list").stdout, rf":{holder.pid} .* 1 +\[broken\]")
        self.assertIn("revoked", self.release_holder(holder, expected_status=75).stderr)
        self.wait_for_exit(waiter)
        self.assertEqual(self.read_file("order").split(), ["old", "new"])

    def test_stopped_holder_keeps_lock_until_deleted(self):
        holder = self.start_holder("--lease", "1m", "x")
        waiter = self.start_waiter("x", "true")
        holder.send_signal(signal.SIGSTOP)
        self.assertIn("--now", self.run_nxlock("break", "x").stdout)
        self.assertEqual(self.run_json("status", "x")["waiter_count"], 1)
        self.assertRegex(self.run_nxlock("break", "--now", "x").stdout, "^deleted ")
        self.wait_for_exit(waiter)

    def test_stale_owner_does_not_revoke_new_holder(self):
        old = self.run_nxlock("acquire", "--lease", "1h", "x").stdout.strip()
        self.run_nxlock("release", "x", old)
        self.run_nxlock("acquire", "--lease", "1h", "x")
        new = self.run_json("status", "x")["holders"][0]["owner"]
        self.run_nxlock("break", "--now", "--owner", old, "x", expected_status=75)
        self.run_nxlock("break", "--now", "--owner", "", "x", expected_status=64)
        self.assertTrue(self.is_locked("x"))
        self.run_nxlock("break", "--now", "--owner", new, "x")
        self.assertFalse(self.is_locked("x"))

    def test_foreign_lock_is_not_revoked_but_accepts_ttl(self):
        self.server.send_command("SET", "lock:x", "token")
        self.assertIn("--expire", self.run_nxlock("break", "x", expected_status=1).stderr)
        self.assertEqual(self.server.send_command("PTTL", "lock:x"), -1)
        self.run_nxlock("break", "--expire", "1h", "--now", "x", expected_status=64)
        self.run_nxlock("break", "--expire", "1h", "x")
        self.assertIn(self.server.send_command("TTL", "lock:x"), range(3500, 3601))
        self.run_nxlock("break", "--expire", "1", "x", expected_status=1)
        self.assertNotIn("--expire", self.run_nxlock("break", "x", expected_status=1).stderr)
        self.assertEqual(self.server.send_command("GET", "lock:x"), "token")


class Doctor(InspectionTest):
    def test_healthy_server_meets_all_guarantees(self):
        self.env["NXLOCK_URL"] = f"redis://127.0.0.1:{self.server.port}?restart_wait=1"
        report = self.run_json("doctor")
        self.assert_fields(report, REPORT_FIELDS)
        self.assert_fields(report["servers"][0], SERVER_FIELDS)
        self.assert_fields(report["promises"][0], GUARANTEE_FIELDS)
        self.assertEqual(
            [(item["name"], item["verdict"]) for item in report["promises"]],
            [(name, "holds") for name in GUARANTEE_NAMES.split()],
        )
        self.assertEqual(self.run_nxlock("doctor").stdout.count("  holds  "), 7)

    def test_violated_guarantee_fails_and_prints_fix(self):
        server = self.start_server("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
        output = self.run_nxlock("--url", server.url, "doctor", expected_status=1).stdout
        self.assertRegex(output, "(?s)BROKEN +Conflicting.*maxmemory-policy noeviction")
        self.assertFalse(self.run_json("--url", server.url, "doctor", expected_status=1)["healthy"])

    def test_missing_permissions_print_working_acl_command(self):
        server = self.start_server("--user", "app", "on", ">pw", "resetchannels")
        self.env["NXLOCK_URL"] = f"redis://app:pw@127.0.0.1:{server.port}?restart_wait=1"
        line = re.search(
            "ACL SETUSER app .*", self.run_nxlock("doctor", expected_status=77).stderr
        )[0]
        server.send_command(*line.split())
        self.assertRegex(self.run_nxlock("doctor").stdout, "permissions +all granted")


if __name__ == "__main__":
    unittest.main()
