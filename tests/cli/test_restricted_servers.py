"""Managed services, imitated by a proxy that alters commands as their documentation describes."""

import binascii
import contextlib
import json
import re
import socket
import socketserver
import threading
import unittest

from harness import CommandTest, _encode_command

CLOSE = object()

REJECT_UNDECLARED_KEYS = rb"""
local real, declared = redis, {}
for _, key in ipairs(KEYS) do declared[key] = true end
local keyless = { TIME = true, INFO = true, PUBLISH = true, PUBSUB = true, CLUSTER = true }
local function check(call)
    return function(command, key, ...)
        if not keyless[command] and not declared[key] then
            real.call("SET", "undeclared", command .. " " .. key)
        end
        if key then return call(command, key, ...) end
        return call(command)
    end
end
local redis = setmetatable({ call = check(real.call), pcall = check(real.pcall) }, { __index = real })
"""


def read_resp(stream):
    """Returns one RESP value as (its encoding, its content); raises EOFError at the end."""
    line = stream.readline()
    if not line:
        raise EOFError
    if line[:1] == b"$" and int(line[1:]) >= 0:
        body = stream.read(int(line[1:]) + 2)
        return line + body, body[:-2]
    if line[:1] == b"*":
        elements = [read_resp(stream) for _ in range(int(line[1:]))]
        return line + b"".join(raw for raw, _ in elements), [value for _, value in elements]
    return line, line


class CommandHandler(socketserver.StreamRequestHandler):
    """Passes each command to `route_command`, which may alter it, and returns a reply, CLOSE, or
    None to forward it. Pushed messages are not forwarded."""

    def handle(self):
        with (
            contextlib.suppress(EOFError, OSError),
            socket.create_connection(("127.0.0.1", self.server.target_port)) as upstream,
            upstream.makefile("rb") as replies,
        ):
            while True:
                argv = read_resp(self.rfile)[1]
                reply = self.server.route_command(argv)
                if reply is CLOSE:
                    return
                if reply is None:
                    upstream.sendall(_encode_command(argv))
                    reply = read_resp(replies)[0]
                self.wfile.write(reply)


def get_script_keys(argv):
    return argv[3 : 3 + int(argv[2])] if argv[0].startswith(b"EVAL") else None


class RestrictedServerTest(CommandTest):
    def start_mock(self, route_command, userinfo="", query="restart_wait=0"):
        mock = socketserver.ThreadingTCPServer(("127.0.0.1", 0), CommandHandler)
        mock.daemon_threads = True
        mock.target_port, mock.route_command = self.server.port, route_command
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        self.addCleanup(mock.server_close)
        self.addCleanup(mock.shutdown)
        self.env["NXLOCK_URL"] = f"redis://{userinfo}127.0.0.1:{mock.server_address[1]}?{query}"

    def run_json(self, *args, expected_status=0):
        return json.loads(self.run_nxlock(*args, "--json", expected_status=expected_status).stdout)

    def exercise_commands(self):
        self.run_nxlock("run", "-w", "20", "--also", "other", "job", "true")
        for name in ("apple", "zebra"):
            self.run_nxlock("acquire", "--lease", "60", name)
        self.run_nxlock("run", "-w", "0.3", "apple", "true", expected_status=1)
        self.assertEqual(len(self.run_json("status", "apple")["holders"]), 1)
        self.assertEqual([lock["name"] for lock in self.run_json("list")], ["apple", "zebra"])
        self.run_nxlock("break", "--now", "apple")
        for word in ("first", "second"):
            output = self.run_nxlock("cached", "--ttl", "60", "page", "echo", word).stdout
            self.assertEqual(output, "first\n")

    def test_scripts_declare_a_key(self):
        def route_command(argv):
            if get_script_keys(argv) == [] or argv[0] in (b"WAIT", b"CONFIG", b"CLIENT"):
                return b"-ERR Lua scripts without any input keys are not supported\r\n"
            return None

        self.start_mock(route_command, query="restart_wait=0.5")
        self.exercise_commands()
        self.run_nxlock("doctor")

    def test_scripts_access_only_declared_keys(self):
        def route_command(argv):
            if argv[0] == b"EVAL":
                argv[1] = REJECT_UNDECLARED_KEYS + argv[1]
            return b"-NOSCRIPT no script\r\n" if argv[0] == b"EVALSHA" else None

        self.start_mock(route_command, query="restart_wait=0.5")
        self.exercise_commands()
        self.assertIsNone(self.server.send_command("GET", "undeclared"))

    def start_slot_checking_mock(self, error):
        def compute_slot(key):
            tag = re.search(rb"(?s)\{(.*)\}", key)  # greedy, as in Redis Cloud's standard policy
            return binascii.crc_hqx(tag[1] if tag else key, 0) % 16384

        def route_command(argv):
            slots = {compute_slot(key) for key in get_script_keys(argv) or ()}
            return error if len(slots) > 1 else None

        self.start_mock(route_command)

    def test_cross_slot_error_is_recognized_in_any_wording(self):
        for error in (
            b"-CROSSSLOT Keys in request don't hash to the same slot\r\n",
            b"-ERR CROSSSLOT Keys in request don't hash to the same slot (command='EVAL')\r\n",
            b"-ERR 'EVAL' command keys must in same slot\r\n",
        ):
            with self.subTest(error=error):
                self.server.send_command("FLUSHALL")
                self.start_slot_checking_mock(error)
                self.exercise_commands()

    def test_list_reads_each_name_on_its_shard(self):
        """A proxy that routes a script by its first key, and supports SCAN."""
        names = [f"job{index:02}" for index in range(12)]
        for name in names:
            self.server.send_command("SET", f"lock:{name}", "foreign")
        lock_key_counts = []

        def route_command(argv):
            keys = get_script_keys(argv) or ()
            lock_key_counts.append(sum(key.startswith(b"lock:job") for key in keys))
            is_shard_probe = len(keys) == 1 and len(argv) == 4
            return b"+shard%d\r\n" % (keys[0][-1] % 2) if is_shard_probe else None

        self.start_mock(route_command)
        self.assertEqual([lock["name"] for lock in self.run_json("list")], names)
        self.assertEqual(max(lock_key_counts), 1)

    def test_list_prints_valid_json_if_a_shard_fails(self):
        names = [f"job{index:04}" for index in range(3000)]
        self.server.send_command("MSET", *(item for name in names for item in (f"lock:{name}", 1)))

        def route_command(argv):
            has_last_name = b"lock:job2999" in (get_script_keys(argv) or ())
            return b"-LOADING the shard is restarting\r\n" if has_last_name else None

        self.start_mock(route_command)
        listed_names = [lock["name"] for lock in self.run_json("list", expected_status=69)]
        self.assertIn(names[0], listed_names)
        self.assertNotIn(names[-1], listed_names)

    def test_waiter_polls_if_subscribe_closes_connection(self):
        subscribe_commands = []

        def route_command(argv):
            if argv[0] != b"SUBSCRIBE":
                return None
            subscribe_commands.append(argv)
            return CLOSE

        self.start_mock(route_command)
        self.run_nxlock("acquire", "--lease", "1.5", "job")
        self.run_nxlock("run", "-w", "20", "job", "true")
        self.assertLessEqual(len(subscribe_commands), 4)

    def test_throttled_authentication_is_retried(self):
        replies = [b"-ERR service is not available\r\n"] * 2

        def route_command(argv):
            return (replies.pop() if replies else b"+OK\r\n") if argv[0] == b"AUTH" else None

        self.start_mock(route_command, userinfo="app:token@")
        self.run_nxlock("run", "-w", "20", "job", "true")

    def test_server_without_acl_users_accepts_only_password(self):
        def route_command(argv):
            if argv[0] != b"AUTH":
                return None
            return b"+OK\r\n" if len(argv) == 2 else b"-ERR wrong number of arguments\r\n"

        self.start_mock(route_command, userinfo=":secret@")
        self.run_nxlock("run", "job", "true")
        self.start_mock(route_command, userinfo="app:secret@")
        result = self.run_nxlock("run", "job", "true", expected_status=77)
        self.assertIn("remove the user", result.stderr)

    def test_doctor_recognizes_multiple_writers(self):
        for field in (b"crdt_config_version:1", b"role:active-replica", b"upstash_version:1.13.3"):
            with self.subTest(field=field):
                info = b"# Server\r\n%s\r\n" % field
                reply = b"$%d\r\n%s\r\n" % (len(info), info)
                self.start_mock(lambda argv, reply=reply: reply if argv[0] == b"INFO" else None)
                report = self.run_json("doctor", expected_status=1)
                self.assertIn("single primary", report["promises"][0]["reason"])


if __name__ == "__main__":
    unittest.main()
