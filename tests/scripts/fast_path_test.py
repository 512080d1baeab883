"""Differential test of lock.lua: the fast path and uniform batches against the general path.

Each batch runs in one database with lower-case opcodes and in another with upper-case opcodes. The
results and the stored state must be equal, with each fence replaced by its rank on its lock.
"""

import os
import random
import re
import unittest
from typing import NamedTuple

from redis_server import read_script, start_server

SEED_COUNT = int(os.environ.get("SEED_COUNT", "200"))
BATCHES_PER_SEED = 8
LOCK_KEYS = ["a", "b", "c"]
MODES_BY_KIND = [["x"], ["x", "s", "s"], ["s"], ["p2"], ["p80"], ["o"], ["x", "s", "p2", "p3", "o"]]
WEIGHT_SUFFIXES = ["", "+2", "+30", "+40"]
GENERAL_OPCODES = str.maketrans("ajoerl", "AAAERR")
GRANTED, BUSY = 2, 3
MIN_FENCE = 10**15
INDEX_OFF, INDEX_ON = 0, 2
EPOCH_SETTINGS = "-1 5 10000000/0 p 10000000 0 0 0 0 "

# Leases are whole hours and TTLs are compared in hours, so that the test's speed has no effect.
HOUR_MS = 3_600_000

# Freezes TIME for the script, so that queue entries and provisional leases do not expire between
# batches, and makes relative TTLs of seconds last for the whole test. The epoch check is cached.
SCRIPT_PREFIX = """
local server, now_us = redis, table.remove(ARGV)
local function wrap(call)
    return function(command, ...)
        local arguments = { ... }
        if command == "TIME" then
            return { now_us:sub(1, -7), now_us:sub(-6) }
        elseif command == "ZSCORE" and arguments[2]:find("^function") then
            return now_us
        elseif (command == "PEXPIRE" or arguments[3] == "PX")
            and (tonumber(arguments[#arguments]) or math.huge) <= 3000 then
            arguments[#arguments] = "600000"
        end
        return call(command, unpack(arguments))
    end
end
local redis = { call = wrap(server.call), pcall = wrap(server.pcall), sha1hex = server.sha1hex,
    REDIS_VERSION_NUM = server.REDIS_VERSION_NUM }
"""


class Owner(NamedTuple):
    key: str
    nonce: str
    mode: str


class Operation(NamedTuple):
    request: str
    owner: Owner
    ttl_ms: int


def is_uniform(operations):
    return (
        operations[0].request in ("a", "aq", "r", "e")
        and len({(request, ttl_ms) for request, _, ttl_ms in operations}) == 1
        and len({operation.owner.key for operation in operations}) == len(operations)
    )


def convert_to_uniform_arguments(arguments):
    header, request, _, ttl_ms, *_ = arguments
    kind, id_offset = {"r": ("D", 0), "e": ("P", 0)}.get(request, ("S", len("nx1:") + 16))
    owner_ids = [owner_id[id_offset:] for owner_id in arguments[2:-1:3]]
    return [f"{kind}{request} {header}", ttl_ms, arguments[-1], *owner_ids]


class Database:
    """One side of the comparison, with the fences that it has granted."""

    def __init__(self, connection, script_sha, index, index_mode, uses_fast_path):
        self.execute = connection.execute
        self.script_sha = script_sha
        self.index = index
        self.index_mode = index_mode
        self.uses_fast_path = uses_fast_path
        self.fences = {}
        self.granted_fences = {key: set() for key in LOCK_KEYS}

    def run_batch(self, operations, now_us):
        """Returns the normalized results and stored state."""
        self.execute("SELECT", self.index)
        keys = [operation.owner.key for operation in operations]
        keys += [f"queue:{key}" for key in keys]
        has_acquire = any(operation.request[0] in "ajoA" for operation in operations)
        keys += ["void", "fence", "epoch"]
        arguments = ["1 PUBLISH channel" if has_acquire else "-1"]
        for request, owner, ttl_ms in operations:
            fence = 0 if request[0] in "ajoA" else self.fences.get(owner.nonce, 0)
            if not self.uses_fast_path:
                request = request[0].translate(GENERAL_OPCODES) + request[1:]
            weight = WEIGHT_SUFFIXES[int(owner.nonce, 16) % 4] if owner.mode == "p80" else ""
            owner_id = f"nx1:{fence:016}:{owner.nonce}:{owner.mode}:1:host{weight}"
            arguments += [request, owner_id, ttl_ms]
        arguments.append(f"{self.index_mode} {EPOCH_SETTINGS}")
        if self.uses_fast_path and is_uniform(operations):
            arguments = convert_to_uniform_arguments(arguments)
            if operations[0].request == "e":
                keys = [*keys[: len(operations)], "void", "epoch"]
        reply = self.execute("EVALSHA", self.script_sha, len(keys), *keys, *arguments, now_us)

        results = []
        if len(operations) == 1 or isinstance(reply, int):
            reply = [reply] * len(operations)
        for (request, owner, _), result in zip(operations, reply, strict=True):
            if isinstance(result, int) and result > MIN_FENCE:
                result = [GRANTED, result, 0]
            if request == "ei" and isinstance(result, list):
                self.granted_fences[owner.key].add(result[1])
                result = ["retained", f"nx1:{result[1]}"]
            elif isinstance(result, list) and result[0] == GRANTED:
                self.record_fence(owner.key, owner.nonce, result[1])
                result[1] = f"nx1:{result[1]}"
            elif isinstance(result, list) and result[0] == BUSY:
                # The holder is any one of the lock's holders, and the polling flag is optional.
                mode = result[3].split(":")[3:4]
                # Among holders of its own mode, a reader or permit gets only a lower bound.
                is_lower_bound = mode == [owner.mode] and owner.mode[0] in "sp"
                ttl_hours = None if is_lower_bound else round(result[1] / HOUR_MS)
                result = [BUSY, ttl_hours, result[2], mode, result[4:] == [1]]
            elif isinstance(result, list):
                result[1] = result[1].split(":")[3]
            elif result < -HOUR_MS / 2:
                result = ["done", round(-result / HOUR_MS)]
            results.append((owner.key, result))

        state = [(key, self.read_key(key)) for key in LOCK_KEYS]
        state += self.read_holder_index()
        for key, value in state:
            for fence, nonce in re.findall(r"nx1:([1-9]\d+):(\w+)", repr(value)):
                self.record_fence(key, nonce, int(fence))
        state += [(key, self.read_key(f"queue:{key}")) for key in LOCK_KEYS]
        return [(key, self.rank_fences(key, repr(value))) for key, value in results + state]

    def record_fence(self, key, nonce, fence):
        self.fences[nonce] = fence
        self.granted_fences[key].add(fence)

    def rank_fences(self, key, text):
        fences = sorted(self.granted_fences[key])
        return re.sub(r"nx1:([1-9]\d+)", lambda match: f"#{fences.index(int(match[1]))}", text)

    def read_key(self, key):
        match self.execute("TYPE", key):
            case "none":
                return None
            case "string":
                value = self.execute("GET", key)
            case _:
                value = self.execute("ZRANGE", key, 0, -1, "WITHSCORES")
                # A done marker's negative score is computed from PTTL, and so from the real clock.
                value = ["negative" if item.startswith("-") else item for item in value]
        ttl_ms = self.execute("PTTL", key)
        return value, round(ttl_ms / HOUR_MS) if ttl_ms >= 0 else ttl_ms

    def read_holder_index(self):
        items = self.execute("ZRANGE", "epoch", 0, -1, "WITHSCORES")
        entries = list(zip(items[::2], items[1::2], strict=True))
        return [
            (key, [item for item in entries if item[0].endswith(f" {key}")]) for key in LOCK_KEYS
        ]

    def evict_record(self, key):
        self.execute("SELECT", self.index)
        self.execute("DEL", key)

    def revoke_exclusive_holder(self, key):
        self.execute("SELECT", self.index)
        if self.execute("TYPE", key) == "string":
            self.execute("SET", key, "!" + self.execute("GET", key).lstrip("!"), "KEEPTTL")


def generate_operation(generator, modes_by_key, owners, earlier_owners):
    """Returns an acquire by a new owner, or another operation by one of `earlier_owners`."""
    ttl_ms = generator.randint(1, 3) * HOUR_MS
    if not earlier_owners or generator.random() < 0.5:
        key = generator.choice(list(modes_by_key))
        owner = Owner(key, f"{len(owners):032x}", generator.choice(modes_by_key[key]))
        owners.append(owner)
        opcode = {"x": "a", "o": "o"}.get(owner.mode, "j") if generator.random() < 0.9 else "A"
        may_enqueue = owner.mode != "o" and generator.random() < 0.25
        return Operation(opcode + "q" * may_enqueue, owner, ttl_ms)
    owner = generator.choice(earlier_owners)
    if owner.mode == "o":
        return generator.choice([Operation("R", owner, 0), Operation("C", owner, ttl_ms)])
    if generator.random() < 0.25:
        request = generator.choice(["e", "ei"]) if owner.mode == "x" else "E"
        return Operation(request, owner, ttl_ms)
    opcode = "r" if owner.mode == "x" else "l"
    return Operation(generator.choice([opcode] * 8 + [opcode + "n", "R"]), owner, 0)


class FastPathTest(unittest.TestCase):
    maxDiff = None
    index_mode = INDEX_OFF

    @classmethod
    def setUpClass(cls):
        cls.connection = cls.enterClassContext(start_server())
        script = SCRIPT_PREFIX + read_script(os.environ["LOCK_SCRIPT"])
        cls.script_sha = cls.connection.execute("SCRIPT", "LOAD", script)

    def reset_databases(self):
        self.connection.execute("FLUSHALL")
        # Ahead of the server's clock, so that no absolute expiry is reached during the test.
        self.now_us = (int(self.connection.execute("TIME")[0]) + 600) * 1_000_000
        self.fast = Database(
            self.connection, self.script_sha, 0, self.index_mode, uses_fast_path=True
        )
        self.general = Database(
            self.connection, self.script_sha, 1, self.index_mode, uses_fast_path=False
        )

    def compare_batch(self, operations, context=""):
        self.now_us += 1000
        expected = self.general.run_batch(operations, self.now_us)
        actual = self.fast.run_batch(operations, self.now_us)
        self.assertEqual(actual, expected, f"{context} {operations}")
        return actual

    def test_aborted_once_is_granted_again_in_the_same_batch(self):
        self.reset_databases()
        first, second = Owner("a", "1" * 32, "o"), Owner("a", "2" * 32, "o")
        self.compare_batch([Operation("o", first, HOUR_MS)])
        results = self.compare_batch([Operation("R", first, 0), Operation("o", second, HOUR_MS)])
        self.assertEqual(results[1], ("a", repr([GRANTED, "#1", 0])))

    def test_uniform_batches_match_the_general_path(self):
        for seed in range(SEED_COUNT // 10):
            self.reset_databases()
            generator = random.Random(seed)
            owners_by_key = {key: [] for key in LOCK_KEYS}
            for batch_index in range(2 * BATCHES_PER_SEED):
                request = generator.choice(["a", "aq", "r", "r", "e"])
                operations = []
                for key in generator.sample(LOCK_KEYS, generator.randint(1, len(LOCK_KEYS))):
                    owner = Owner(key, f"{generator.getrandbits(128):032x}", "x")
                    if request in ("r", "e"):
                        granted = [o for o in owners_by_key[key] if o.nonce in self.general.fences]
                        ttl_ms = 2 * HOUR_MS if request == "e" else 0
                        operations.append(Operation(request, (granted or [owner])[-1], ttl_ms))
                    else:
                        owners_by_key[key].append(owner)
                        operations.append(Operation(request, owner, HOUR_MS))
                self.compare_batch(operations, f"seed {seed}, batch {batch_index}:")

    def test_random_batches_match_the_general_path(self):
        for seed in range(SEED_COUNT):
            self.reset_databases()
            generator = random.Random(seed)
            keys = LOCK_KEYS[: generator.randint(1, len(LOCK_KEYS))]
            modes_by_key = {key: generator.choice(MODES_BY_KIND) for key in keys}
            owners = []
            for batch_index in range(BATCHES_PER_SEED):
                if generator.random() < 0.05:
                    key = generator.choice(keys)
                    self.fast.revoke_exclusive_holder(key)
                    self.general.revoke_exclusive_holder(key)
                granted_owners = [owner for owner in owners if owner.nonce in self.general.fences]
                earlier_owners = granted_owners[-5:] + owners[-1:]
                operations = [
                    generate_operation(generator, modes_by_key, owners, earlier_owners)
                    for _ in range(generator.choice([1, 2, 3, 5, 10]))
                ]
                self.compare_batch(operations, f"seed {seed}, batch {batch_index}:")


class IndexedFastPathTest(FastPathTest):
    """The same with the holder index, and a record evicted before every third batch."""

    index_mode = INDEX_ON

    def reset_databases(self):
        super().reset_databases()
        self.batch_count = 0

    def compare_batch(self, operations, context=""):
        self.batch_count += 1
        if self.batch_count % 3 == 0:
            self.fast.evict_record(operations[-1].owner.key)
            self.general.evict_record(operations[-1].owner.key)
        return super().compare_batch(operations, context)


if __name__ == "__main__":
    unittest.main()
