"""--on-outage: the process tree is stopped until the server confirms that the lock is still held."""

import os
import signal
import unittest

from harness import NXLOCK, CommandTest, is_alive, is_stopped, wait_until

# A descendant in its own session records SIGCONT, which shows whether it has run again.
SCRIPT = """
setsid bash -c 'trap "echo >continued" CONT; echo $$ >pid; while kill -0 $0; do sleep .05; done' $$ &
read -r line
"""
QUERY = "restart_wait=1500ms&timeout=300ms"


class SuspensionTest(CommandTest):
    def start_job(self, url, *options, script=SCRIPT):
        # With -w, a connection attempt that exceeds the short timeout is repeated.
        holder = self.start_holder("--url", url, "-w", "20s", *options, "x", script=script)
        self.descendant = self.read_pid("pid")
        return holder

    def start_suspended_job(self, *options, query="", script=SCRIPT):
        self.proxy = self.start_proxy()
        url = self.proxy.url.replace("restart_wait=0", QUERY) + query
        holder = self.start_job(url, "--lease", "1m", *options, script=script)
        self.proxy.drop_traffic = True
        self.wait_for_suspension(holder)
        return holder

    def wait_for_suspension(self, holder):
        self.read_stderr_until(holder, "suspended the command")
        wait_until(lambda: is_stopped(self.descendant), "the descendant to stop")

    def assert_resumes(self, holder):
        self.read_file("continued")
        self.assertIn("resumed the command", self.release_holder(holder).stderr)

    def assert_killed_without_running(self, holder):
        stderr = self.wait_for_exit(holder, 75).stderr
        self.assertFalse(is_alive(self.descendant) or self.file_exists("continued"))
        return stderr


class Recovery(SuspensionTest):
    def test_resumes_after_each_outage(self):
        holder = self.start_suspended_job("--also", "y")
        self.proxy.drop_traffic = False
        self.read_file("continued")
        (self.directory / "continued").unlink()
        self.proxy.drop_traffic = True
        self.wait_for_suspension(holder)
        self.proxy.drop_traffic = False
        self.assert_resumes(holder)
        self.assertFalse(self.is_locked("x") or self.is_locked("y"))

    def test_resumes_a_shared_hold_in_redisson_format(self):
        holder = self.start_suspended_job("-s", query="&format=redisson")
        self.proxy.drop_traffic = False
        self.assert_resumes(holder)

    def test_watchdog_suspends_while_nxlock_is_stopped(self):
        holder = self.start_job(self.server.url.replace("restart_wait=0", QUERY), "--lease", "1m")
        holder.send_signal(signal.SIGSTOP)
        wait_until(lambda: is_stopped(self.descendant), "the descendant to stop")
        holder.send_signal(signal.SIGCONT)
        self.assert_resumes(holder)

    def test_waits_for_the_restart_delay(self):
        holder = self.start_suspended_job()
        (epoch_key,) = self.server.send_command("KEYS", "*epoch*")
        self.server.send_command("DEL", epoch_key)
        self.proxy.drop_traffic = False
        self.read_file("continued")
        url = self.server.url.replace("restart_wait=0", QUERY)
        self.assertEqual(self.run_nxlock("--url", url, "run", "-n", "y", "true").stderr, "")
        self.assert_resumes(holder)

    def test_deleted_record_is_not_restored(self):
        holder = self.start_suspended_job()
        self.server.send_command("FLUSHALL")
        self.proxy.drop_traffic = False
        self.assertIn("gone", self.assert_killed_without_running(holder))
        self.assertFalse(self.is_locked("x"))

    def test_one_lost_name_loses_the_multi_lock(self):
        holder = self.start_suspended_job("--also", "y")
        self.server.send_command("SET", "lock:y", "other-owner")
        self.proxy.drop_traffic = False
        self.assert_killed_without_running(holder)

    def test_revoked_lock_is_not_resumed(self):
        holder = self.start_suspended_job()
        self.run_nxlock("break", "--reason", "obsolete", "x")
        self.proxy.drop_traffic = False
        self.assertIn("obsolete", self.assert_killed_without_running(holder))
        self.assertFalse(self.is_locked("x"))

    def test_end_of_the_lease_kills(self):
        self.assert_killed_without_running(self.start_suspended_job("--lease", "3"))

    def test_termination_signal_ends_the_suspension(self):
        holder = self.start_suspended_job()
        holder.terminate()
        wait_until(lambda: not is_alive(self.descendant), "the descendant to be killed")
        self.proxy.drop_traffic = False
        self.assert_killed_without_running(holder)
        self.assertFalse(self.is_locked("x"))

    def test_killed_nxlock_leaves_no_stopped_process(self):
        os.killpg(self.start_suspended_job().pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(self.descendant), "the descendant to be killed")

    def test_nested_command_with_an_expired_lock_is_not_resumed(self):
        (self.directory / "script").write_text(SCRIPT)
        holder = self.start_suspended_job(script=f"{NXLOCK} run --lease 2 y sh script")
        wait_until(lambda: not self.is_locked("y"), "the inner lease to expire")
        self.proxy.drop_traffic = False
        self.assert_killed_without_running(holder)


class Quorum(SuspensionTest):
    def start_suspended_quorum_job(self, lease="1m"):
        self.servers = self.start_quorum(QUERY)
        self.proxies = [self.start_proxy(server) for server in self.servers]
        addresses = ",".join(f"127.0.0.1:{p.listener.getsockname()[1]}" for p in self.proxies)
        holder = self.start_job(f"redis-quorum://{addresses}?{QUERY}", "--lease", lease)
        for server in self.servers:
            wait_until(lambda s=server: s.send_command("EXISTS", "lock:x"), "every record")
        for proxy in self.proxies:
            proxy.drop_traffic = True
        self.wait_for_suspension(holder)
        return holder

    def test_majority_recovers(self):
        holder = self.start_suspended_quorum_job()
        self.proxies[0].drop_traffic = self.proxies[1].drop_traffic = False
        self.assert_resumes(holder)

    def test_minority_is_not_repaired(self):
        holder = self.start_suspended_quorum_job(lease="5")
        self.servers[1].send_command("DEL", "lock:x")
        self.proxies[0].drop_traffic = self.proxies[1].drop_traffic = False
        self.assert_killed_without_running(holder)


class Options(SuspensionTest):
    def assert_outage_terminates(self, *options):
        proxy = self.start_proxy()
        holder = self.start_job(proxy.url.replace("restart_wait=0", QUERY), *options)
        proxy.drop_traffic = True
        wait_until(lambda: not is_alive(self.descendant), "the descendant to exit")
        proxy.drop_traffic = False
        self.assertNotIn("suspended", self.wait_for_exit(holder, 75).stderr)
        wait_until(lambda: not self.is_locked("x"), "the release")

    def test_stop_terminates(self):
        self.assert_outage_terminates("--lease", "1h", "--on-outage", "stop")

    def test_short_lease_terminates_by_default(self):
        self.assert_outage_terminates("--lease", "1500ms")

    def test_max_hold_sends_the_stop_signal(self):
        script = "trap 'echo >terminated; exit' TERM; echo $$ >pid; sleep 600 & wait"
        options = ("--on-outage", "suspend", "--max-hold", "2", "--grace", "1")
        self.wait_for_exit(self.start_job(self.server.url, *options, script=script), 75)
        self.assertTrue(self.file_exists("terminated"))

    def test_invalid_action(self):
        result = self.run_nxlock("run", "--on-outage", "wait", "x", "true", expected_status=64)
        self.assertIn("suspend or stop", result.stderr)


if __name__ == "__main__":
    unittest.main()
