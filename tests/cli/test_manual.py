"""Completion and the man pages are consistent with --help and the header."""

import re
import shlex
import unittest
from pathlib import Path

from harness import NXLOCK, CommandTest

ROOT = Path(__file__).resolve().parents[2]


class Manual(CommandTest):
    def list_subcommands(self):
        names = re.findall(r"^  ([a-z]+)  +\w", self.run_nxlock("--help").stdout, re.MULTILINE)
        self.assertIn("doctor", names)
        return names

    def test_man_page_names_every_subcommand_and_option(self):
        page = (ROOT / "man/nxlock.1.scd").read_text()
        for name in self.list_subcommands():
            self.assertTrue(f"*nxlock {name}*" in page, name)
            text = self.run_nxlock("help", name).stdout
            for option in re.findall(r"^ +(?:-., )*(--[-a-z]+)", text, re.MULTILINE):
                self.assertTrue(f"*{option}*" in page, f"{name} {option}")

    def test_library_man_page_matches_exported_functions(self):
        header = (ROOT / "include/nxlock.h").read_text()
        exported = set(re.findall(r"^NXL_API [^(]*\b(nxl_\w+)\(", header, re.MULTILINE))
        self.assertIn("nxl_acquire", exported)
        page = (ROOT / "man/nxlock.3.scd").read_text()
        self.assertEqual(set(re.findall(r"\*(nxl_\w+)\*\(\)", page)), exported)

    def test_every_subcommand_has_example(self):
        for name in self.list_subcommands():
            self.assertRegex(self.run_nxlock(name, "--help").stdout, f"Examples:\n.*nxlock {name}")


class BashCompletion(CommandTest):
    def get_completion(self, *arguments):
        return self.run_shell(f"""
            source {shlex.quote(str(ROOT / "completion/nxlock.bash"))}
            COMP_WORDS=({shlex.join([NXLOCK, *arguments])}) COMP_CWORD={len(arguments)}
            _nxlock
            echo "${{COMPREPLY[@]}}"
        """).stdout.split()

    def test_subcommands(self):
        self.assertEqual(self.get_completion("ac"), ["acquire"])
        self.assertEqual(self.get_completion("--url", "redis", ":", "//host", "ru"), ["run"])

    def test_options_of_the_subcommand(self):
        self.assertEqual(self.get_completion("run", "-w", "5", "--per"), ["--permits"])
        self.assertEqual(self.get_completion("release", "--per"), [])
        self.assertEqual(self.get_completion("list", "--json", "--wa"), ["--watch"])
        self.assertEqual(self.get_completion("break", "--owner", "id", "--ex"), ["--expire"])

    def test_command_follows_the_name(self):
        self.assertEqual(self.get_completion("run", "--lease", "5", "mkdi"), [])
        self.assertIn(
            "mkdir", self.get_completion("run", "-n", "--lease", "5", "a", ":", "b", "mkdi")
        )


class ZshCompletion(CommandTest):
    def get_completion(self, line):
        """Returns zsh's edit buffer after typing `line` and Tab."""
        (self.directory / "_nxlock").write_text((ROOT / "completion/nxlock.zsh").read_text())
        (self.directory / ".zshrc").write_text("""
            fpath=($PWD $fpath) path=(${NXLOCK:h} $path)
            autoload compinit; compinit -u -D
            save() { print -r -- $BUFFER >line }
            zle -N save; bindkey '^G' save
            PS1=ready
        """)
        (self.directory / "line").unlink(missing_ok=True)
        driver = """
            zmodload zsh/zpty
            zpty shell ZDOTDIR=$PWD zsh -d -i
            zpty -r shell screen '*ready*'
            zpty -w -n shell "$1"$'\\t\\a'
            zpty -r shell
        """
        self.spawn(["zsh", "-fc", driver, "zsh", line])
        return self.read_file("line")

    def test_subcommand_option_and_command(self):
        self.assertEqual(self.get_completion("nxlock --url u ac"), "nxlock --url u acquire")
        self.assertEqual(self.get_completion("nxlock run -n --per"), "nxlock run -n --permits=")
        self.assertEqual(
            self.get_completion("nxlock run --conf"), "nxlock run --conflict-exit-code="
        )
        self.assertEqual(self.get_completion("nxlock run -w 5 x mkfif"), "nxlock run -w 5 x mkfifo")
        self.assertEqual(
            self.get_completion("nxlock break --now --ow"), "nxlock break --now --owner="
        )


if __name__ == "__main__":
    unittest.main()
