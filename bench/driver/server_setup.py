"""The server program that a run uses, and its memory options."""

import re
from dataclasses import dataclass
from pathlib import Path

from .install import Programs
from .model import BenchError
from .process import run_command

SERVER_KINDS = ("redis", "valkey", "debian")
EVICTION_POLICY = "volatile-lru"
# In order of preference for the READMEs and the chart.
SETUP_KEYS = (*SERVER_KINDS, *(f"{kind}-{EVICTION_POLICY}" for kind in SERVER_KINDS))
MIN_CONDITIONAL_DELETE_VERSIONS = {"Redis": (8, 4), "Valkey": (9, 0)}  # DELEX, DELIFEQ


@dataclass(frozen=True)
class ServerSetup:
    executable: str | Path = "redis-server"
    maxmemory_mb: int = 0  # 0: no limit and no eviction

    def list_options(self) -> list[str]:
        if not self.maxmemory_mb:
            return []
        return ["--maxmemory", f"{self.maxmemory_mb}mb", "--maxmemory-policy", EVICTION_POLICY]

    def _read_version(self) -> tuple[str, str]:
        output = run_command(self.executable, "--version")
        if not (match := re.match(r"(Redis|Valkey) server v=([\d.]+)", output)):
            raise BenchError(f"cannot parse the output of {self.executable} --version: {output}")
        return match[1], match[2]

    def has_conditional_delete(self) -> bool:
        product, version = self._read_version()
        return tuple(map(int, version.split("."))) >= MIN_CONDITIONAL_DELETE_VERSIONS[product]

    def describe_server(self) -> str:
        eviction = f" with {EVICTION_POLICY} at {self.maxmemory_mb} MB" if self.maxmemory_mb else ""
        return " ".join(self._read_version()) + eviction


def get_setup_key(kind: str, maxmemory_mb: int) -> str:
    """Samples and published results are stored separately for each key."""
    return f"{kind}-{EVICTION_POLICY}" if maxmemory_mb else kind


def install_server(programs: Programs, kind: str, maxmemory_mb: int) -> ServerSetup:
    if kind == "debian":
        return ServerSetup("/usr/bin/redis-server", maxmemory_mb)
    return ServerSetup(programs.install_conda_program(f"{kind}-server"), maxmemory_mb)
