"""Measures whole commands, with hyperfine and GNU time."""

import json
import shlex
from contextlib import ExitStack

from . import workers
from .context import BenchmarkContext
from .measure_idle import create_holders, start_idle_worker
from .model import BenchError, Case, Commands, Idle, Metric
from .process import run_command

RUN_COUNT = 40
RUN_COUNT_WITH_LOCKS = 3


def _measure_median_ms(context: BenchmarkContext, command_line: str, run_count: int) -> float:
    report_path = context.temp_directory / "hyperfine.json"
    run_command(
        "hyperfine",
        "--shell=none",
        "--warmup=1",
        f"--runs={run_count}",
        "--export-json",
        report_path,
        command_line,
    )
    return float(json.loads(report_path.read_text())["results"][0]["median"]) * 1000


def _measure_peak_mb(context: BenchmarkContext, command_line: str, min_output_lines: int) -> float:
    """Returns the peak resident set size of the largest process, including shared libraries."""
    report_path = context.temp_directory / "time.txt"
    line_count = run_command(
        "time", "--format=%M", "--output", report_path, *shlex.split(command_line)
    ).count("\n")
    if line_count < min_output_lines:
        raise BenchError(
            f"{command_line} printed {line_count} lines, expected at least {min_output_lines}"
        )
    return int(report_path.read_text()) * 1024 / 1e6


def measure_case(context: BenchmarkContext, case: Case, workload: Commands) -> dict[Metric, float]:
    values = {
        "nxlock": context.programs.builds[case.peer.build].command,
        "url": context.get_url(case),
        "port": context.get_deployment(case).servers[0].port,
        "temp_directory": context.temp_directory,
    }
    if workload.holder_count:
        values["name"] = f"{create_holders(context, case, workload.holder_count)}0"
    quoted = {key: shlex.quote(str(value)) for key, value in values.items()}
    command_lines = [command_line.format_map(quoted) for command_line in workload.command_lines]
    run_count = RUN_COUNT_WITH_LOCKS if workload.held_count or workload.holder_count else RUN_COUNT
    context.get_deployment(case).populate_keys(workload.other_key_count)
    with ExitStack() as cleanup:
        holder = (
            start_idle_worker(context, case, Idle(held_count=workload.held_count), cleanup)
            if workload.held_count
            else None
        )
        context.get_deployment(case).reset_statistics()
        metrics = {
            Metric.PEAK_MB: max(
                _measure_peak_mb(context, command_line, workload.min_output_lines)
                for command_line in command_lines
            ),
            Metric.ELAPSED: sum(
                _measure_median_ms(context, command_line, run_count)
                for command_line in command_lines
            ),
        }
        metrics[Metric.LONGEST_SCRIPT] = context.get_deployment(case).get_longest_script_ms()
        if holder:
            workers.start_jobs([holder], 0)
            workers.await_reports([holder], 0)
    return metrics
