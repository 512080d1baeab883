"""Checks the links and identifiers in the documentation.

scripts/check-install runs the README's code.
"""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "bench/README.md"]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def find_links(page):
    """Yields the path and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)$", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def find_code_blocks(page):
    """Returns the language and the text of each code block, without shell comments."""
    blocks = CODE_BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, re.sub(r" +# .*", "", text)) for language, text in blocks]


class DocumentationTest(unittest.TestCase):
    def test_every_link_target_exists(self):
        for page in PAGES:
            for path, anchor in find_links(page):
                with self.subTest(page=page.name, path=path.name, anchor=anchor):
                    self.assertTrue(path.exists())
                    self.assertTrue(not anchor or anchor in find_anchors(path))

    def test_readme_lists_every_page(self):
        linked_paths = {path for path, _ in find_links(ROOT / "README.md")}
        self.assertEqual(set(ROOT.glob("docs/*.md")) - linked_paths, set())

    def test_chinese_readme_has_the_same_find_code_blocks(self):
        self.assertEqual(
            find_code_blocks(ROOT / "README.zh-CN.md"), find_code_blocks(ROOT / "README.md")
        )

    def test_every_mentioned_identifier_exists(self):
        headers = [ROOT / "include/nxlock.h", *ROOT.glob("src/**/*.h")]
        known_identifiers = set(
            re.findall(r"\w+", " ".join(header.read_text() for header in headers))
        )
        known_identifiers |= {"NXL_BUILD_DIR", "NXL_PRESET", "NXL_VARIANTS"}  # of the scripts
        known_identifiers |= {"NXL_SANITIZE", "NXL_WERROR"}  # of CMake
        for page in PAGES:
            identifiers = re.findall(r"\b(?:nxl|NXL)_\w+", page.read_text(encoding="utf-8"))
            self.assertEqual(set(identifiers) - known_identifiers, set(), page.name)


if __name__ == "__main__":
    unittest.main()
