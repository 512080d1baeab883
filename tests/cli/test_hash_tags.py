"""A sharded service behind one endpoint whose hash tags extend to the last closing brace."""

import binascii
import re
import socket
import socketserver
import threading
import unittest

from harness import CommandTest

CROSS_SLOT_ERROR = b"-ERR CROSSSLOT Keys in request don't hash to the same slot\r\n"


def read_value(stream):
    """Returns the bytes of one RESP value, and its strings."""
    encoded = stream.readline()
    length = int(encoded[1:]) if encoded[:1] in (b"$", b"*") else -1
    if encoded[:1] == b"$" and length >= 0:
        body = stream.read(length + 2)
        return encoded + body, [body[:-2]]
    elements = [read_value(stream) for _ in range(length)]
    return (
        encoded + b"".join(element for element, _ in elements),
        [string for _, strings in elements for string in strings],
    )


def compute_greedy_slot(key):
    tag = re.search(rb"\{(.+)\}", key, re.DOTALL)
    return binascii.crc_hqx(tag[1] if tag else key, 0) % 16384


class GreedyProxyHandler(socketserver.StreamRequestHandler):
    def handle(self):
        with (
            socket.create_connection(self.server.upstream_address) as upstream,
            upstream.makefile("rb") as replies,
        ):
            while (request := read_value(self.rfile))[0]:
                encoded, argv = request
                keys = argv[3 : 3 + int(argv[2])] if argv[0].startswith(b"EVAL") else []
                if len(set(map(compute_greedy_slot, keys))) > 1:
                    self.wfile.write(CROSS_SLOT_ERROR)
                else:
                    upstream.sendall(encoded)
                    self.wfile.write(read_value(replies)[0])


class GreedyHashTags(CommandTest):
    def setUp(self):
        super().setUp()
        proxy = self.enterContext(
            socketserver.ThreadingTCPServer(("127.0.0.1", 0), GreedyProxyHandler)
        )
        proxy.upstream_address = ("127.0.0.1", self.server.port)
        threading.Thread(target=proxy.serve_forever).start()
        self.addCleanup(proxy.shutdown)
        self.env["NXLOCK_URL"] = f"redis://127.0.0.1:{proxy.server_address[1]}?restart_wait=0"

    def test_names_without_braces_are_granted(self):
        self.run_nxlock("run", "-n", "--also", "other", "job", "true")

    def test_name_with_two_tags_fails_with_remedy(self):
        result = self.run_nxlock("run", "{tenant}:{job}", "true", expected_status=64)
        self.assertIn("names without braces", result.stderr)


if __name__ == "__main__":
    unittest.main()
