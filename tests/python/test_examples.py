"""Runs the Python code of the documentation and of examples/."""

import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CODE_BLOCKS = [
    pytest.param(source, id=f"{page}-{index}")
    for page in ("README.md", "docs/python.md")
    for index, source in enumerate(
        re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    )
]


@pytest.mark.parametrize("source", CODE_BLOCKS)
def test_code_block(source, nxlock_server, nxlock_client):
    namespace = {}
    exec(source, namespace)  # noqa: S102
    for name, function in namespace.items():
        if name.startswith("test_"):
            function(nxlock_server, nxlock_client)


def test_leader_example(start_process):
    process = start_process(sys.executable, ROOT / "examples/leader.py", "host:1")
    assert "leader: host:1\n" in process.stdout
