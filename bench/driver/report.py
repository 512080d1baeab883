"""Formats results as Markdown tables: with targets for the terminal, and without for the docs."""

from collections.abc import Iterable, Sequence

from .model import Network
from .results import Comparison, Summary

HEADINGS = ("Workload", "Metric", "nxlock", "Compared with", "Ratio", "Physical limit")
NETWORK_LABELS: dict[Network, str] = {"loopback": "loopback", "rtt1ms": "1 ms RTT"}
MEDIAN_NOTE = "Medians, with the range over the rounds; where several peers ran, the best is shown."
# Documents compute ratios from medians rounded to 3 digits, so a third digit would be noise.
PUBLISHED_RATIO_DIGITS = 2


def format_number(value: float, significant_digits: int = 3) -> str:
    """Rounds `value` and formats it without an exponent."""
    rounded = float(f"{value:.{significant_digits}g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 1000 else f"{round(rounded, 4):g}"


def format_ratio(ratio: float, significant_digits: int) -> str:
    """Keeps trailing zeros, as in 2.0x."""
    text = f"{ratio:#.{significant_digits}g}"
    return f"{format_number(ratio, significant_digits) if 'e' in text else text.rstrip('.')}x"


def format_machines(summaries: Iterable[Summary | None]) -> str:
    return "; ".join(sorted({f"{item.machine}, {item.server}" for item in summaries if item}))


def format_table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, padded: bool) -> str:
    widths = [max(map(len, column)) * padded for column in zip(headings, *rows, strict=True)]
    rule = ["-" * max(width, 3) for width in widths]
    lines = (
        " | ".join(map(str.ljust, cells, widths, strict=True)) for cells in (headings, rule, *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)


def _format_summary(summary: Summary | None, unit: str) -> str:
    if summary is None:
        return "no result"
    text = format_number(summary.median) + unit
    minimum, maximum = format_number(summary.minimum), format_number(summary.maximum)
    return text if minimum == maximum else f"{text} ({minimum} to {maximum})"


def _format_score(comparison: Comparison, score: float, significant_digits: int = 3) -> str:
    figure = comparison.figure
    if not figure.compare_with:
        return format_number(score) + figure.metric.unit
    if figure.by_difference:
        return f"{score:+.2f} (difference)"
    return format_ratio(score, significant_digits)


def _format_metric(comparison: Comparison) -> str:
    label, network = comparison.figure.metric.label, comparison.network
    return label if network == "loopback" else f"{label}, {NETWORK_LABELS[network]}"


def _format_rows(comparisons: Sequence[Comparison], ratio_digits: int) -> list[list[str]]:
    """Returns the cells under HEADINGS. A workload's title appears only on its first line."""
    rows = []
    previous_row = None
    for comparison in comparisons:
        metric, peer, score = comparison.figure.metric, comparison.best_peer, comparison.score
        limit = comparison.figure.physical_limit
        rows.append(
            [
                "" if comparison.row is previous_row else comparison.row.title,
                _format_metric(comparison),
                _format_summary(comparison.subject, metric.unit),
                f"{peer}: {_format_summary(comparison.peers[peer], metric.unit)}" if peer else "",
                _format_score(comparison, score, ratio_digits)
                if peer and score is not None
                else "",
                "" if limit is None else format_number(limit) + metric.unit,
            ]
        )
        previous_row = comparison.row
    return rows


def format_terminal_report(comparisons: Sequence[Comparison]) -> str:
    rows = _format_rows(comparisons, ratio_digits=3)
    for cells, comparison in zip(rows, comparisons, strict=True):
        target = comparison.figure.target
        bound = "≥" if comparison.figure.metric.higher_is_better else "≤"
        outcome = {True: "met", False: "**missed**", None: ""}[comparison.meets_target]
        if comparison.score is not None and (comparison.has_missing_peers or comparison.mixes_runs):
            outcome += "†"
        cells += ["" if target is None else f"{bound} {_format_score(comparison, target)}", outcome]

    table = format_table((*HEADINGS, "Target", "Outcome"), rows, padded=True)
    outcomes = [item.meets_target for item in comparisons if item.figure.target is not None]
    notes = [f"{outcomes.count(True)} of {len(outcomes)} targets met.", MEDIAN_NOTE]
    if machines := format_machines(comparison.subject for comparison in comparisons):
        notes.append(f"Measured on {machines}.")
    if "†" in table:
        notes.append("† A peer has no result, or was measured in a different run.")
    return "\n".join([table, "", *notes])


def format_build_report(comparisons: Sequence[Comparison], builds: Sequence[str]) -> str:
    """Shows the working tree and `builds` side by side. The comparisons' peers are `builds`."""
    rows = []
    for comparison in comparisons:
        subject, unit = comparison.subject, comparison.figure.metric.unit
        cells = [comparison.row.title, _format_metric(comparison), _format_summary(subject, unit)]
        for label in comparison.row.get_compared_cases(comparison.figure, comparison.network):
            other = comparison.peers.get(label)
            ratio = ""
            if subject and other and other.median:
                ratio = format_ratio(subject.median / other.median, 3)
                ratio += "" if subject.run_id == other.run_id else " (different runs)"
            cells += [_format_summary(other, unit), ratio]
        rows.append(cells)
    headings = [heading for build in builds for heading in (build, "Ratio")]
    table = format_table(["Workload", "Metric", "Working tree", *headings], rows, padded=True)
    return f"{table}\n\nEach ratio is the working tree's median divided by that build's."


def format_published_report(comparisons: Sequence[Comparison]) -> str:
    rows = _format_rows(comparisons, PUBLISHED_RATIO_DIGITS)
    for cells, comparison in zip(rows, comparisons, strict=True):
        if comparison.mixes_runs:
            cells[HEADINGS.index("Ratio")] += "†"

    table = format_table(HEADINGS, rows, padded=False)
    machines = format_machines(comparison.subject for comparison in comparisons)
    notes = [f"Measured on {machines}.", MEDIAN_NOTE]
    if "†" in table:
        notes.append("† nxlock and a peer were measured in different runs.")
    return "\n".join([table, "", *notes])
