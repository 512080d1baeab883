"""Runs nxlock under injected faults on real servers. docs/testing.md lists the checks."""

import argparse
import math
import os
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faults
import peers
import soak
from fixture import DEFAULT_RESTART_WAIT_S, RunResult, Settings
from support.deployments import TOPOLOGIES

RUNNERS = {"faults": faults.run_faults, "soak": soak.run_soak}
# The Cluster's node timeout of 3 s must not exceed 1.5 times restart_wait.
MIN_RESTART_WAIT_S = 2


def print_report(results: dict[str, RunResult]) -> None:
    print("| Topology | Holds | Lost | Faults | Fenced writes | Rejected | Violations |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    rows = {
        name: [
            result.hold_count,
            result.lost_count,
            result.fault_counts.total(),
            result.write_count,
            result.rejected_write_count,
        ]
        + [len(result.violations)]
        for name, result in results.items()
    }
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |")
    fault_counts = sum((result.fault_counts for result in results.values()), Counter())
    print("\n" + ", ".join(f"{name} {count}" for name, count in fault_counts.most_common()))
    for name, result in results.items():
        for line in filter(None, [result.usage, *result.violations[:10]]):
            print(f"{name}: {line}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/torture", description=__doc__)
    add_argument = parser.add_argument
    add_argument("mode", nargs="?", choices=[*RUNNERS, "peers"], default="faults")
    add_argument(
        "--topology", action="append", choices=TOPOLOGIES, help="default: all, in parallel"
    )
    add_argument("--seconds", type=float, help="default: 900 for faults, 600 for a soak")
    add_argument("--rate", type=int, default=2400, help="maximum iterations/s per topology")
    add_argument(
        "--seed", type=int, default=random.getrandbits(31), help="seed for fault selection"
    )
    add_argument("--query", default="", help="URL query, such as restart_wait=0")
    add_argument("--faults", type=int, help="stop after this many faults, divided among topologies")
    add_argument(
        "--restart-wait",
        type=float,
        default=DEFAULT_RESTART_WAIT_S,
        metavar="SECONDS",
        help="the clients' restart_wait; fault intervals and durations are proportional to it",
    )
    arguments = parser.parse_args()
    if arguments.restart_wait < MIN_RESTART_WAIT_S:
        parser.error(f"--restart-wait must be at least {MIN_RESTART_WAIT_S}")
    return arguments


def run_in_parallel(mode: str, settings: Settings, topologies: list[str]) -> bool:
    with ThreadPoolExecutor(len(topologies)) as pool:
        results = list(pool.map(lambda topology: RUNNERS[mode](topology, settings), topologies))
    print_report(dict(zip(topologies, results, strict=True)))
    return not any(result.violations for result in results)


def main() -> int:
    arguments = parse_arguments()
    # The kernel kills the child processes on exit, so SIGINT need not wait for the threads.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    directory = Path(tempfile.mkdtemp(prefix="nxlock-torture-"))
    worker_directory = Path(os.environ["TORTURE_WORKERS"])
    duration_s = arguments.seconds or (600 if arguments.mode == "soak" else 900)
    topologies = list(dict.fromkeys(arguments.topology or TOPOLOGIES))
    settings = Settings(
        worker_directory,
        directory,
        duration_s,
        arguments.rate,
        arguments.seed,
        arguments.query,
        restart_wait_s=arguments.restart_wait,
        max_fault_count=arguments.faults / len(topologies) if arguments.faults else math.inf,
    )
    print(f"Seed {arguments.seed}. Timelines, histories and logs are in {directory}", flush=True)

    if arguments.mode == "peers":
        passed = peers.run_comparison(settings, topologies)
    else:
        passed = run_in_parallel(arguments.mode, settings, topologies)
    if passed:
        shutil.rmtree(directory)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
