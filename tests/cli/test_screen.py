"""Color and `list --watch` in a terminal emulator (a private tmux server)."""

import shlex
import signal
import unittest

from harness import NXLOCK, CommandTest, wait_until

COLUMNS, ROWS = 72, 8
RED = "\x1b[31m"


class ScreenTest(CommandTest):
    def setUp(self):
        super().setUp()
        for name in ("NO_COLOR", "TMUX"):
            self.env.pop(name, None)
        self.env["LC_ALL"] = "C.UTF-8"
        self.command = ["tmux", "-S", self.directory / "tmux", "-f", "/dev/null"]
        self.spawn([*self.command, "-D"])
        wait_until(lambda: self.file_exists("tmux"), "tmux")

    def run_tmux(self, *arguments):
        return self.wait_for_exit(self.spawn([*self.command, "-N", *arguments])).stdout

    def start_shell_command(self, line):
        """Runs `line` in a new tmux session. It gets SIGHUP when tmux exits."""
        script = f'trap : INT; {line}; echo "exit $?"; exec cat'
        self.run_tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), script)

    def wait_for_text(self, text, *options):
        """Waits until the screen contains `text`, and returns the screen."""

        def poll_screen():
            screen = self.run_tmux("capture-pane", "-p", *options)
            return text in screen and screen

        return wait_until(poll_screen, f"{text!r} on the screen")


class Color(ScreenTest):
    def capture_listing(self, line):
        self.server.send_command("SET", "lock:x", "token")
        self.start_shell_command(line.format(nxlock=shlex.quote(NXLOCK)))
        screen = self.wait_for_text("exit 0", "-e")
        self.assertIn("never", screen)
        return screen

    def test_enabled_on_terminal(self):
        self.assertIn(f"{RED}never", self.capture_listing("NO_COLOR= {nxlock} list"))

    def test_disabled_by_no_color(self):
        self.assertNotIn("\x1b", self.capture_listing("NO_COLOR=1 {nxlock} list"))

    def test_disabled_on_dumb_terminal(self):
        self.assertNotIn("\x1b", self.capture_listing("TERM=dumb {nxlock} list"))

    def test_disabled_on_pipe(self):
        self.assertNotIn("\x1b", self.capture_listing("{nxlock} list | cat"))


class Watch(ScreenTest):
    def start_watch(self, url):
        self.start_shell_command(shlex.join([NXLOCK, "--url", url, "list", "--watch"]))

    def test_redraws_frame_without_scrolling(self):
        names = [f"job-{number}" for number in range(6)]
        for name in names:
            self.run_nxlock("acquire", "--lease", "1h", "--label", "库存" * 20 + "z", name)
        self.start_watch(self.server.url)
        self.assertIn("6 locks, the first 4 shown", self.wait_for_text("job-3"))
        history = self.run_tmux("display-message", "-p", "#{history_size}")

        self.server.send_command("DEL", *(f"lock:{name}" for name in names[:-1]))
        summary, blank, titles, row = self.wait_for_text("job-5").rstrip().splitlines()
        self.assertRegex(summary, r"^\d\d:\d\d:\d\d  1 lock$")
        self.assertEqual((blank, titles.split()[0]), ("", "NAME"))
        self.assertRegex(row, "^job-5 .*[库存]$")
        self.assertEqual(self.run_tmux("display-message", "-p", "#{history_size}"), history)

        self.run_tmux("send-keys", "C-c")
        self.assertIn("job-5", self.wait_for_text(f"exit {128 + signal.SIGINT}"))

    def test_survives_outage_without_stale_rows(self):
        self.run_nxlock("acquire", "--lease", "1h", "backup")
        proxy = self.start_proxy()
        self.start_watch(proxy.url)
        self.wait_for_text("backup")
        proxy.drop_traffic = True
        self.assertNotIn("backup", self.wait_for_text("timed out"))
        proxy.drop_traffic = False
        self.assertNotIn("timed out", self.wait_for_text("backup"))


if __name__ == "__main__":
    unittest.main()
