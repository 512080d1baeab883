"""The work of one script call does not grow with the number of holders, waiters or names.

Work is counted inside the script, as commands plus the elements of their replies.
"""

import hashlib
import os
import unittest

from redis_server import read_script, start_server

PARTICIPANT_COUNT = 10_000
BATCH_SIZE = 64
MAX_WORK = 8000
REVOKED, NOT_HELD, OK, GRANTED, BUSY = -1, 0, 1, 2, 3
HOUR_MS = 3_600_000
FENCE = 10**15
COMMAND_CONTEXT = ["epoch", "void", 1, 0, 0]

# The clock is frozen, so that queue entries do not expire, and so are the TTLs of queues.
COUNTING_WRAPPER = """
local server, work, now_us = redis, 0, table.remove(ARGV)
local function wrap(call)
    return function(command, key, ...)
        if command == "TIME" then
            return { now_us:sub(1, -7), now_us:sub(-6) }
        elseif command == "PEXPIRE" and key == "queue" then
            return 1
        end
        local reply = call(command, key, ...)
        local elements = command:find("SCAN$") and reply[2] or reply
        work = work + 1 + (type(elements) == "table" and #elements or 0)
        return reply
    end
end
local redis = setmetatable({ call = wrap(server.call), pcall = wrap(server.pcall) },
    { __index = server })
local result = (function() %s
end)()
return { work, result }
"""


def format_id(index, mode="s", fence=0):
    return f"nx1:{fence:016}:{index:032x}:{mode}:1:host"


class ScriptTest(unittest.TestCase):
    lock_script = "lock"

    def setUp(self):
        self.execute = self.enterContext(start_server()).execute
        # Ahead of the server's clock, so that no provisional lease expires.
        self.now_us = (int(self.execute("TIME")[0]) + 600) * 10**6

    def run_script(self, name, keys, arguments, max_work=MAX_WORK):
        source = read_script(f"{os.environ['SCRIPT_DIRECTORY']}/script_{name}.c")
        work, result = self.execute(
            "EVAL", COUNTING_WRAPPER % source, len(keys), *keys, *arguments, self.now_us
        )
        self.assertLessEqual(work, max_work)
        return result

    def run_batch(self, request, ids, epoch="0", names=None, max_work=MAX_WORK):
        keys = [*(names or ["lock"] * len(ids)), *["queue"] * len(ids), "void", "fence", "epoch"]
        operations = [field for owner_id in ids for field in (request, owner_id, HOUR_MS)]
        if request[0] == "R":
            operations[2::3] = [0] * len(ids)
        arguments = ["1 PUBLISH channel", *operations, epoch]
        return self.run_script(self.lock_script, keys, arguments, max_work)

    def run_pages(self, name, keys, arguments):
        """Runs a script that takes a cursor until it has finished. Returns all replies."""
        replies = []
        while not replies or replies[-1][-1]:
            cursor = replies[-1][-1:] if replies else []
            replies.append(self.run_script(name, keys, [*arguments, *cursor, *COMMAND_CONTEXT]))
        return replies

    def revoke_holders(self, action, owner_id=""):
        name = self.lock_script.replace("lock", "revoke")
        return self.run_pages(name, ["lock"], [10, action, 0, "queue", owner_id])

    def run_restore_batch(self, request, ids, **options):
        epoch = "0 -1 0 0/0/0 p 10000000 0 0 0 0 lock:"
        return self.run_batch(f"{request}@1", ids, epoch, **options)[-1]

    def add_members(self, key, get_score, get_member):
        pairs = [(get_score(i), get_member(i)) for i in range(PARTICIPANT_COUNT)]
        self.execute("ZADD", key, *(field for pair in pairs for field in pair))


class CostTest(ScriptTest):
    def add_readers(self):
        self.add_members(
            "lock",
            lambda i: self.now_us // 1000 + HOUR_MS // 2 + i,
            lambda i: format_id(i, fence=FENCE + i),
        )

    def add_waiters(self, age_us=0):
        self.add_members(
            "queue",
            lambda i: FENCE + i,
            lambda i: f"{self.now_us - age_us} 09000 0 0 {format_id(i)} 1 PUBLISH channel",
        )

    def test_retry_finds_its_queue_entry_without_a_score(self):
        self.execute("SET", "lock", format_id(2**64, "x", FENCE))
        self.add_waiters()
        indexes = range(PARTICIPANT_COUNT - BATCH_SIZE, PARTICIPANT_COUNT)
        results = self.run_batch("Aqa", [format_id(i) for i in indexes])
        self.assertEqual([result[2] for result in results], [FENCE + i for i in indexes])
        self.assertEqual(self.execute("ZCARD", "queue"), PARTICIPANT_COUNT)

    def test_retry_recovers_a_recent_grant(self):
        self.add_readers()
        indexes = range(PARTICIPANT_COUNT - BATCH_SIZE, PARTICIPANT_COUNT)
        results = self.run_batch("Aqa", [format_id(i) for i in indexes])
        self.assertEqual(results, [[GRANTED, FENCE + i, 0] for i in indexes])

    def test_retry_and_rollback_without_server_state(self):
        self.add_readers()
        ids = [format_id(PARTICIPANT_COUNT + i) for i in range(BATCH_SIZE)]
        self.run_batch("Aqa", ids)
        self.assertEqual(self.run_batch("Rn-1", ids), [OK] * BATCH_SIZE)
        self.run_batch("Rn-1", ids)
        self.assertEqual(self.execute("ZCARD", "lock"), PARTICIPANT_COUNT)

    def test_label_change_and_release_find_any_holder_by_an_earlier_id(self):
        self.add_readers()
        indexes = range(PARTICIPANT_COUNT // 2, PARTICIPANT_COUNT // 2 + BATCH_SIZE)
        ids = [format_id(i, fence=FENCE + i) for i in indexes]
        results = self.run_batch("Ed", [f"{id}:b\0{id}:a\0{id}" for id in ids[::2]])
        results += self.run_batch("Rn", [f"{id}:c\0{id}:b\0{id}" for id in ids])
        self.assertEqual(results, [OK] * (BATCH_SIZE // 2 + BATCH_SIZE))
        self.assertEqual(self.execute("ZCARD", "lock"), PARTICIPANT_COUNT - BATCH_SIZE)

    def test_quorum_repair_and_release_of_a_missing_holder(self):
        self.add_readers()
        ids = [format_id(PARTICIPANT_COUNT + i, fence=FENCE) for i in range(BATCH_SIZE)]
        self.assertEqual(self.run_batch("Rn", ids), [NOT_HELD] * BATCH_SIZE)
        self.assertEqual(self.run_batch("Es", ids), [NOT_HELD] * BATCH_SIZE)
        self.assertEqual(self.run_batch("Es", ids), [OK] * BATCH_SIZE)

    def test_all_holders_are_revoked_and_deleted_in_pages(self):
        self.add_readers()
        self.assertEqual(self.revoke_holders("mark")[0][1][0], PARTICIPANT_COUNT)
        members = self.execute("ZRANGE", "lock", 0, -1)
        self.assertEqual([member[0] for member in members], ["!"] * PARTICIPANT_COUNT)
        self.revoke_holders("delete")
        self.assertEqual(self.execute("EXISTS", "lock"), 0)

    def test_one_holder_is_revoked_by_id_or_by_nonce(self):
        self.add_readers()
        ids = [format_id(i, fence=FENCE + i) for i in (1, 2, 3)]
        self.assertEqual(len(self.revoke_holders("mark", ids[0])), 1)
        self.revoke_holders("mark", format_id(2))
        self.assertEqual(self.run_batch("E", ids), [REVOKED, REVOKED, OK])

    def test_history_finds_holders_in_pages(self):
        self.add_readers()
        for score, index in enumerate((PARTICIPANT_COUNT // 2, PARTICIPANT_COUNT)):
            self.execute("ZADD", "history", score, f"1 {index:x} r -1 -1 {format_id(index)}  ")
        replies = self.run_pages("history", ["lock", "history"], ["read"])
        self.assertEqual({reply[3] for reply in replies} - {"l"}, {"r"})
        self.assertEqual({reply[6] for reply in replies}, {"l"})

    def test_restore_of_readers(self):
        self.add_readers()
        ids = [format_id(PARTICIPANT_COUNT + i, fence=FENCE) for i in range(BATCH_SIZE)]
        self.assertEqual(self.run_restore_batch("E", ids), [OK] * BATCH_SIZE)
        self.assertEqual(self.execute("ZCARD", "lock"), PARTICIPANT_COUNT + BATCH_SIZE)

    def test_restore_of_an_exclusive_lock_takes_one_command(self):
        names = [f"lock{i}" for i in range(BATCH_SIZE)]
        ids = [format_id(i, "x", FENCE) for i in range(BATCH_SIZE)]
        self.execute("HSET", names[0], "foreign", "holder")
        # Each lock also counts as one element of the MGET.
        results = self.run_restore_batch("e", ids, names=names, max_work=2 * BATCH_SIZE + 40)
        self.assertEqual(results, [0] + [OK] * (BATCH_SIZE - 1))
        self.assertEqual(self.execute("MGET", *names[1:]), ids[1:])

    def test_queued_readers_are_granted_in_steps(self):
        writer = format_id(2**64, "x", FENCE)
        self.execute("SET", "lock", writer)
        self.add_waiters()
        self.assertEqual(self.run_batch("R", [writer]), OK)
        granted_count = self.execute("ZCARD", "lock")
        self.assertGreater(granted_count, 0)
        result = self.run_batch(f"Aqa{FENCE + granted_count}", [format_id(granted_count)])
        self.assertEqual(result[0], GRANTED)
        self.assertEqual(self.execute("ZCARD", "lock"), 2 * granted_count + 1)

    def test_expired_waiters_are_removed_in_steps(self):
        self.add_waiters(age_us=10**7)
        ids = [format_id(2**64, "x")]
        while (result := self.run_batch("A", ids))[0] == BUSY:
            self.assertEqual(result[1], 0)
        self.assertEqual(result[0], GRANTED)
        self.assertEqual(self.execute("EXISTS", "queue"), 0)

    def test_inspection_counts_participants_without_reading_them(self):
        self.add_readers()
        self.add_waiters()
        self.execute("ZADD", "lock", 1, format_id(2**64, fence=FENCE))
        self.execute("ZADD", "queue", 0, "turn 1", 9 * 10**15, "#marker")
        reply = self.run_script("inspect", ["lock"], [10, "queue", *COMMAND_CONTEXT])
        self.assertEqual(reply[1][:3], [PARTICIPANT_COUNT] * 2 + [format_id(0, fence=FENCE)])

    def test_status_lists_participants_in_pages(self):
        self.add_readers()
        self.add_waiters()
        replies = self.run_pages("inspect", ["lock"], [4000, "queue"])
        self.assertEqual(replies[0][1][:2], [PARTICIPANT_COUNT] * 2)
        ids = [owner_id for reply in replies for owner_id in reply[1][2::3]]
        self.assertEqual(len(set(ids)), 2 * 4000)
        self.assertEqual([id for id in ids if int(id[4:20]) == 0], [*map(format_id, range(4000))])


class EvictedRecordTest(ScriptTest):
    """The record is missing, and the holder index has its holders."""

    def add_entries(self, ids, get_ttl_ms=lambda _: HOUR_MS):
        name_score = f"-1{int(hashlib.sha1(b'lock').hexdigest()[:7], 16)}"
        arguments = []
        for index, owner_id in enumerate(ids):
            expiry = self.now_us // 1000 + get_ttl_ms(index)
            arguments += [name_score, f"n{owner_id} lock", expiry, f"e{owner_id} lock"]
        self.execute("ZADD", "epoch", *arguments)
        return ids

    def add_holders(self, mode, **options):
        ids = [format_id(i, mode, FENCE + i) for i in range(PARTICIPANT_COUNT)]
        return self.add_entries(ids, **options)

    def acquire_after_rebuild(self, mode):
        """Retries while the reply says to retry at once. Returns the last result."""
        while (result := self.run_batch("A", [format_id(2**64, mode)]))[:2] == [BUSY, 0]:
            pass
        return result

    def test_partly_rebuilt_semaphore_admits_no_permit(self):
        mode = f"p{PARTICIPANT_COUNT}"
        ids = self.add_holders(mode)
        self.assertEqual(self.run_batch("A", [format_id(2**64, mode)])[0], BUSY)
        self.execute("DEL", "lock")
        self.assertEqual(self.acquire_after_rebuild(mode)[0], BUSY)
        self.assertEqual(self.execute("ZCARD", "lock"), PARTICIPANT_COUNT)
        self.assertIsNone(self.execute("ZSCORE", "epoch", "n- lock"))
        self.assertEqual(self.run_batch("R", ids[:1]), OK)
        self.assertEqual(self.acquire_after_rebuild(mode)[0], GRANTED)

    def test_holders_renew_and_release_during_a_rebuild(self):
        mode = f"p{PARTICIPANT_COUNT}"
        ids = self.add_holders(mode)
        self.assertEqual(self.run_batch("E", ids[:BATCH_SIZE]), [OK] * BATCH_SIZE)
        self.assertEqual(self.run_batch("Rn", ids[100:110]), [OK] * 10)
        self.assertEqual(self.acquire_after_rebuild(mode)[0], GRANTED)
        self.assertEqual(self.execute("ZCARD", "lock"), PARTICIPANT_COUNT - 10 + 1)

    def test_one_reader_among_expired_entries_excludes_a_writer(self):
        self.add_holders("s", get_ttl_ms=lambda index: -1 if index else HOUR_MS)
        self.assertEqual(self.acquire_after_rebuild("x")[0], BUSY)
        self.assertEqual(self.execute("ZCARD", "lock"), 1)

    def test_expired_entries_are_removed_in_pages(self):
        self.add_holders("s", get_ttl_ms=lambda _: -1)
        self.assertEqual(self.acquire_after_rebuild("p2")[0], GRANTED)

    def test_revoked_writer_takes_precedence_over_older_readers(self):
        self.add_holders("s")
        (writer,) = self.add_entries(["!" + format_id(2**65, "x", 2 * FENCE)])
        self.assertEqual(self.acquire_after_rebuild("s")[0], BUSY)
        self.assertEqual(self.execute("GET", "lock"), writer)

    def test_inspection_and_deletion(self):
        self.add_holders("s")
        reply = self.run_script("inspect", ["lock"], [10, "queue", *COMMAND_CONTEXT])
        self.assertEqual(reply[1][0], PARTICIPANT_COUNT)
        self.revoke_holders("delete")
        self.assertEqual(self.execute("EXISTS", "lock", "epoch"), 0)


class RedissonFormatTest(ScriptTest):
    lock_script = "lock_redisson"
    FOREIGN_ID = "0b6ad1d2-7a3f-4c21-9d0e-5c8f3e1a2b4c:17"

    def add_readers(self, ids, has_lease=True):
        self.execute("HSET", "lock", "mode", "read", *(item for id in ids for item in (id, 1)))
        self.execute("PEXPIRE", "lock", HOUR_MS)
        if has_lease:
            script = "for _, key in ipairs(KEYS) do redis.call('SET', key, 1, 'PX', ARGV[1]) end"
            keys = [f"{{lock}}:{id}:rwlock_timeout:1" for id in ids]
            self.execute("EVAL", script, len(keys), *keys, HOUR_MS)

    def add_many_readers(self, **options):
        ids = [format_id(i, fence=FENCE + i) for i in range(PARTICIPANT_COUNT)]
        self.add_readers(ids, **options)
        return ids

    def test_operations_of_readers(self):
        ids = self.add_many_readers()[:BATCH_SIZE]
        new_ids = [format_id(PARTICIPANT_COUNT + i) for i in range(BATCH_SIZE)]
        self.assertEqual({result[0] for result in self.run_batch("Aqa", new_ids)}, {GRANTED})
        results = self.run_batch("Ed", [f"{id}:label\0{id}" for id in ids])
        results += self.run_batch("R", [f"{id}:label" for id in ids])
        self.assertEqual(results, [OK] * 2 * BATCH_SIZE)
        self.assertEqual(self.run_batch("A", [format_id(2**64, "x")])[0], BUSY)
        self.assertEqual(self.execute("HLEN", "lock"), 1 + PARTICIPANT_COUNT)

    def test_blocked_writer_removes_expired_readers_but_not_a_live_one(self):
        self.add_many_readers(has_lease=False)
        self.add_readers([self.FOREIGN_ID])
        writer = [format_id(2**64, "x")]
        for _ in range(PARTICIPANT_COUNT // 10):
            self.now_us += 12_345  # The clock selects the sample.
            self.assertEqual(self.run_batch("A", writer)[0], BUSY)
            if self.execute("HLEN", "lock") == 2:
                break
        self.assertEqual(self.execute("HLEN", "lock"), 2)

    def test_holders_are_revoked_and_deleted_in_pages(self):
        self.add_many_readers()
        self.revoke_holders("mark")
        self.assertEqual({field[0] for field in self.execute("HKEYS", "lock")}, {"m", "!"})
        self.add_readers([self.FOREIGN_ID])
        self.revoke_holders("delete")
        self.assertEqual(self.execute("KEYS", "*"), [])


if __name__ == "__main__":
    unittest.main()
