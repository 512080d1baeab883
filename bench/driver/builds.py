"""Other builds of nxlock, which run the rows beside the working tree's."""

import hashlib
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .install import SOURCES, Build
from .model import NETWORKS, BenchError, Figure, Row
from .process import run_command

ROOT = SOURCES.parents[1]
WORKER_OPTIONS = ("-std=c23", "-O3", "-DNDEBUG", "-D_GNU_SOURCE", "-pthread")


def _install_revision(revision: str, directory: Path) -> Path:
    """Builds a git revision with optimization, unless it is cached, and returns its prefix."""
    if revision == "released":
        revision = os.environ["NXL_RELEASED_COMMIT"]
    try:
        commit = run_command(
            "git", "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", cwd=ROOT
        ).strip()
    except BenchError as error:
        raise BenchError(
            f"--compare {revision!r} is neither a git revision nor a prefix with bin/nxlock"
        ) from error
    directory /= commit
    source, build, prefix = directory / "source", directory / "build", directory / "prefix"
    if not (directory / "installed").exists():
        print(f"Building {revision} in {directory}", file=sys.stderr)
        shutil.rmtree(directory, ignore_errors=True)
        source.mkdir(parents=True)
        run_command("git", "archive", "--output", directory / "source.tar", commit, cwd=ROOT)
        run_command("tar", "-xf", directory / "source.tar", "-C", source)
        options = ("-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DBUILD_TESTING=OFF")
        run_command("cmake", "-S", source, "-B", build, *options)
        run_command("cmake", "--build", build)
        run_command("cmake", "--install", build, "--prefix", prefix)
        (directory / "installed").touch()
    return prefix


def _compile_worker(prefix: Path, directory: Path) -> Path:
    """Compiles the C worker with the header and the shared library under `prefix`."""
    header = prefix / "include/nxlock.h"
    library = next(prefix.glob("lib*/**/libnxlock.so"), None)
    if library is None or not header.exists():
        raise BenchError(f"prefix {prefix} lacks include/nxlock.h or libnxlock.so")
    inputs = [header, SOURCES.parent / "support.h", *sorted((SOURCES / "c").iterdir())]
    digest = hashlib.sha256(bytes(library) + b"".join(path.read_bytes() for path in inputs))
    worker = directory / f"bench_worker-{digest.hexdigest()[:16]}"
    if not worker.exists():
        directory.mkdir(parents=True, exist_ok=True)
        run_command(
            os.environ.get("CC", "cc"),
            *WORKER_OPTIONS,
            *("-I", header.parent, "-I", SOURCES.parent, "-o", worker),
            *(path for path in inputs if path.suffix == ".c"),
            library,
            # DT_RPATH, so that LD_LIBRARY_PATH cannot select another build.
            f"-Wl,--disable-new-dtags,-rpath,{library.parent}",
            *shlex.split(run_command("pkg-config", "--cflags", "--libs", "hiredis")),
        )
    return worker


def install_build(prefix_or_revision: str, directory: Path) -> Build:
    prefix = Path(prefix_or_revision).resolve()
    if not (prefix / "bin/nxlock").exists():
        prefix = _install_revision(prefix_or_revision, directory)
    return Build(prefix / "bin/nxlock", _compile_worker(prefix, directory))


def make_build_row(row: Row, builds: Sequence[str]) -> Row:
    """Returns `row` with one figure per metric and network, which compares only `builds`."""
    peers = tuple(
        replace(row.subject, label=f"{row.subject.label} ({build})", build=build)
        for build in builds
    )
    figures = (
        Figure(figure.metric, None, peers, (network,))
        for network in NETWORKS
        for figure in row.figures
        if network in figure.networks
    )
    return replace(row, figures=tuple(dict.fromkeys(figures)))
