"""Interleaves the cases, so that variation in machine speed affects all of them equally."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from . import (
    measure_commands,
    measure_idle,
    measure_leader_change,
    measure_lock_loop,
    measure_refill,
    measure_stress,
)
from .context import BenchmarkContext
from .model import BenchError, Case, Commands, Idle, LeaderChange, LockLoop, Metric, Refill, Stress
from .report import format_number
from .results import Series

PROGRESS_METRICS = set(Metric) - {
    Metric.CALLS,
    Metric.WAIT_MAX,
    Metric.WAIT_RTTS,
}


class Schedule:
    """A failed case stores its error instead of samples, and the other cases continue."""

    def __init__(
        self, context: BenchmarkContext, cases: Sequence[Case], run_id: str, machine: str
    ) -> None:
        self._context = context
        server = context.settings.server.describe_server()
        self.series = {case: Series(run_id, machine, server) for case in cases}

    def run_rounds(self, round_count: int) -> None:
        self._measure_idle_cases()
        print("Warming up", file=sys.stderr)
        for case in self._get_remaining_cases():
            if isinstance(case.workload, LockLoop):
                with self._record_errors(case):
                    measure_lock_loop.warm_up_case(self._context, case, case.workload)
        for index in range(round_count):
            proxy_rtt_ms = measure_lock_loop.measure_proxy_rtt_ms(self._context)
            print(
                f"Round {index + 1} of {round_count}; proxy RTT {proxy_rtt_ms:.3f} ms",
                file=sys.stderr,
            )
            for case in self._get_remaining_cases()[:: -1 if index % 2 else 1]:
                with self._record_errors(case):
                    self._measure_case(case, proxy_rtt_ms)
        for case in self._get_remaining_cases():
            if isinstance(workload := case.workload, Stress):
                with self._record_errors(case):
                    self._record_sample(
                        case, measure_stress.measure_case(self._context, case, workload)
                    )

    def _get_remaining_cases(self) -> list[Case]:
        return [case for case, series in self.series.items() if not series.error]

    def _measure_case(self, case: Case, proxy_rtt_ms: float) -> None:
        context = self._context
        match workload := case.workload:
            case LockLoop():
                metrics = measure_lock_loop.measure_case(context, case, workload, proxy_rtt_ms)
            case Refill():
                metrics = measure_refill.measure_case(context, case, workload)
            case LeaderChange():
                metrics = measure_leader_change.measure_case(context, case, workload)
            case Commands():
                metrics = measure_commands.measure_case(context, case, workload)
            case _:
                return  # Measured once, before or after the rounds.
        self._record_sample(case, metrics)

    def _measure_idle_cases(self) -> None:
        workloads = {case: case.workload for case in self.series if isinstance(case.workload, Idle)}
        if workloads:
            print(
                f"Holding and waiting for {self._context.settings.idle_seconds:g} s",
                file=sys.stderr,
            )
            with self._record_errors(*workloads):
                for case, metrics in measure_idle.measure_cases(self._context, workloads).items():
                    self._record_sample(case, metrics)

    def _record_sample(self, case: Case, metrics: dict[Metric, float]) -> None:
        self.series[case].samples.append({metric.key: value for metric, value in metrics.items()})
        values = (
            f"{metric.key}={format_number(value)}"
            for metric, value in metrics.items()
            if metric in PROGRESS_METRICS
        )
        print(f"  {case.key}\n     ", *values, file=sys.stderr)

    @contextmanager
    def _record_errors(self, *cases: Case) -> Iterator[None]:
        try:
            yield
        except BenchError as error:
            for case in cases:
                self.series[case].samples.clear()
                self.series[case].error = str(error)
                print(f"  {case.key}\n      FAILED: {error}", file=sys.stderr)
