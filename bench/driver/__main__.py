"""Measures nxlock and other Redis locks on temporary local servers."""

import argparse
import math
import os
import platform
import re
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from .builds import install_build, make_build_row
from .context import BenchmarkContext, Settings
from .install import Programs
from .model import NETWORKS, BenchError, Case, Row
from .peers import DELEX, ETCD
from .publish import DATA_FILE, HEADLINES, publish_results
from .report import format_build_report, format_terminal_report
from .results import SampleStore, Series, build_comparisons
from .rows import ROWS, STRESS
from .schedule import Schedule
from .server_setup import EVICTION_POLICY, SERVER_KINDS, get_setup_key, install_server

ROOT = Path(__file__).resolve().parents[2]
ROW_KEYS = [row.key for row in ROWS]
ROW_GROUPS = {
    "headline": [line.row_key for line in HEADLINES],
    "speed": ["single", "threads", "async", "multi-queue", "cluster-async"],
    "stress": [row.key for row in STRESS],
}
LOCKS = sorted({case.peer.lock for row in ROWS for case in row.list_cases()})


def _make_list_parser(
    names: Sequence[str], groups: Mapping[str, list[str]]
) -> Callable[[str], list[str]]:
    """Returns a parser of comma-separated glob patterns over `names`, and keys of `groups`."""

    def parse_list(patterns: str) -> list[str]:
        selected = []
        for pattern in patterns.split(","):
            if pattern in groups:
                selected += groups[pattern]
            elif matches := [name for name in names if fnmatchcase(name, pattern)]:
                selected += matches
            else:
                choices = ", ".join([*groups, *names])
                raise argparse.ArgumentTypeError(f"{pattern!r} matches none of: {choices}")
        return selected

    return parse_list


def _parse_seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return seconds


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a non-negative integer")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog=f"Rows: {', '.join(ROW_KEYS)}. Peers: {', '.join(LOCKS)}.",
    )
    add_argument = parser.add_argument
    add_argument(
        "--rows",
        type=_make_list_parser(ROW_KEYS, ROW_GROUPS),
        default=ROW_KEYS,
        help="comma-separated names or globs, or the groups 'headline' (the README's rows), "
        f"'speed' ({', '.join(ROW_GROUPS['speed'])}) and 'stress' ({', '.join(ROW_GROUPS['stress'])})",
    )
    add_argument(
        "--peers",
        type=_make_list_parser(LOCKS, {"none": []}),
        default=LOCKS,
        help="comma-separated names or globs, or 'none'; nxlock always runs",
    )
    add_argument(
        "--server",
        choices=SERVER_KINDS,
        default="redis",
        help="conda-forge's latest Redis (default) or Valkey, or Debian's Redis",
    )
    add_argument(
        "--maxmemory",
        type=_parse_count,
        default=0,
        metavar="MB",
        help=f"give each server this maxmemory and the policy {EVICTION_POLICY}",
    )
    add_argument(
        "--compare",
        action="append",
        default=[],
        metavar="BUILD",
        help="also run the rows with this installed prefix, git revision or 'released'; repeatable",
    )
    add_argument(
        "--install-only",
        action="store_true",
        help="install the selected server, peers and builds, and measure nothing",
    )
    add_argument("--network", choices=NETWORKS, help="default: both")
    add_argument(
        "--rounds", type=_parse_count, default=3, help="default 3; 0 reports the stored samples"
    )
    add_argument("--seconds", type=_parse_seconds, default=0.5, help="per sample; default 0.5")
    add_argument(
        "--idle-seconds",
        type=_parse_seconds,
        default=60,
        help="duration of the rows that only hold or wait; default 60",
    )
    add_argument(
        "--warmup-seconds", type=_parse_seconds, default=15, help="limit per warm-up; default 15"
    )
    add_argument(
        "--query",
        default="",
        help="URL query for nxlock, such as restart_wait=0; stores no samples",
    )
    add_argument(
        "--publish",
        action="store_true",
        help=f"merge the selected rows into {DATA_FILE} and regenerate the documents",
    )
    arguments = parser.parse_args()
    if arguments.query and arguments.publish:
        parser.error("--publish requires nxlock's default settings, so it excludes --query")
    arguments.compare = list(dict.fromkeys(arguments.compare))
    if "" in arguments.compare:
        parser.error("--compare requires a prefix or a git revision, not an empty string")
    return arguments


def _describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} CPUs ({model[1] if model else platform.machine()})"


def _measure_rows(
    programs: Programs, rows: list[Row], arguments: argparse.Namespace
) -> dict[Case, Series]:
    server = install_server(programs, arguments.server, arguments.maxmemory)
    locks = set(arguments.peers) - (set() if server.has_conditional_delete() else {DELEX.lock})
    cases = [
        case
        for row in rows
        for case in row.list_cases()
        if arguments.network in (None, case.network)
        and case.peer.lock in {row.subject.lock, *locks}
    ]
    if not cases:
        raise BenchError(f"no selected row runs with --network {arguments.network}")
    for runtime in dict.fromkeys(case.peer.runtime for case in cases):
        programs.install(runtime)
    if any(case.peer == ETCD for case in cases):
        programs.install_conda_program("etcd")
    for build in arguments.compare:
        programs.builds[build] = install_build(build, programs.directory / "builds")
    if arguments.install_only:
        return {}

    settings = Settings(
        arguments.seconds, arguments.idle_seconds, arguments.warmup_seconds, arguments.query, server
    )
    with ExitStack() as cleanup:
        context = BenchmarkContext(programs, settings, cleanup)
        context.prepare_cases(cases)
        run_id = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        schedule = Schedule(context, cases, run_id, _describe_machine())
        schedule.run_rounds(arguments.rounds)
    return schedule.series


def main() -> int:
    """Returns 1 if a measurement failed. A missed target is not a failure."""
    arguments = _parse_arguments()
    programs = Programs(Path(os.environ["NXL_BUILD_DIR"]).resolve())
    rows = [row for row in ROWS if row.key in arguments.rows]
    build_rows = [make_build_row(row, arguments.compare) for row in rows if arguments.compare]
    # Each row is followed by its other builds, so that they are measured close together.
    all_rows = sorted([*rows, *build_rows], key=lambda row: ROW_KEYS.index(row.key))
    is_measuring = arguments.rounds or arguments.install_only
    measured = _measure_rows(programs, all_rows, arguments) if is_measuring else {}
    if arguments.install_only:
        return 0
    setup_key = get_setup_key(arguments.server, arguments.maxmemory)
    store = SampleStore(programs.directory / f"samples-{setup_key}.json")
    store.update_series(all_rows, measured)
    if not arguments.query:
        store.write_file()

    networks = [arguments.network] if arguments.network else NETWORKS
    summaries = store.summarize_rows(rows, networks)
    print(format_terminal_report(build_comparisons(rows, networks, summaries)))
    if build_rows:
        build_summaries = store.summarize_rows(build_rows, networks)
        comparisons = build_comparisons(build_rows, networks, build_summaries)
        print(f"\n{format_build_report(comparisons, arguments.compare)}")
    failures = {case.key: series.error for case, series in measured.items() if series.error}
    for key, error in failures.items():
        print(f"FAILED: {key}: {error}", file=sys.stderr)
    if arguments.publish:
        if failures:
            raise BenchError(f"nothing was published: {len(failures)} cases failed")
        publish_results(ROOT, setup_key, summaries)
    return 1 if failures else 0


if __name__ == "__main__":
    # SystemExit unwinds the ExitStack, which stops the servers and workers.
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except BenchError as failure:
        sys.exit(f"bench: {failure}")
