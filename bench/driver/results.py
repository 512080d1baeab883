"""Raw samples, their summaries, and the comparison of nxlock with its peers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from .model import Case, Figure, Metric, Network, Row, Sample

SUBJECT_LABEL = "nxlock"


@dataclass
class Series:
    """The samples of one case from one run, one sample per round."""

    run_id: str
    machine: str
    server: str
    samples: list[Sample] = field(default_factory=list)
    error: str = ""


class SummaryKey(NamedTuple):
    row: str
    network: str
    metric: str
    label: str  # SUBJECT_LABEL, or the label of a peer or baseline


class Summary(NamedTuple):
    """One metric of one series."""

    median: float
    minimum: float
    maximum: float
    run_id: str  # the start time in ISO 8601, so that a later run compares greater
    machine: str
    server: str  # the product, version and eviction policy


type Summaries = Mapping[SummaryKey, Summary]


def _iterate_figures(
    rows: Sequence[Row], networks: Sequence[Network]
) -> Iterator[tuple[Row, Network, Figure]]:
    for row in rows:
        for network in networks:
            for figure in row.figures:
                if network in figure.networks:
                    yield row, network, figure


def map_cases(rows: Sequence[Row], networks: Sequence[Network]) -> dict[SummaryKey, Case]:
    """Returns the case behind every value that `rows` report, in table order."""
    cases = {}
    for row, network, figure in _iterate_figures(rows, networks):
        subject = {SUBJECT_LABEL: row.get_subject_case(network)}
        for label, case in (subject | row.get_compared_cases(figure, network)).items():
            cases[SummaryKey(row.key, network, figure.metric.key, label)] = case
    return cases


class SampleStore:
    """A JSON file of series by row and case. A run replaces only the series that it measured."""

    def __init__(self, path: Path) -> None:
        self._path = path
        stored = json.loads(path.read_text()) if path.exists() else {}
        self._rows: dict[str, dict[str, Series]] = {
            row: {key: Series(**series) for key, series in cases.items()}
            for row, cases in stored.items()
        }

    def update_series(self, rows: Sequence[Row], measured: Mapping[Case, Series]) -> None:
        for row in rows:
            self._rows.setdefault(row.key, {}).update(
                {case.key: measured[case] for case in row.list_cases() if case in measured}
            )

    def write_file(self) -> None:
        self._path.write_text(json.dumps(self._rows, indent=1, default=asdict) + "\n")

    def summarize_rows(self, rows: Sequence[Row], networks: Sequence[Network]) -> Summaries:
        """Omits the cases that failed or were never measured."""
        summaries = {}
        for key, case in map_cases(rows, networks).items():
            series = self._rows.get(key.row, {}).get(case.key, Series("", "", ""))
            if values := [sample[key.metric] for sample in series.samples if key.metric in sample]:
                summaries[key] = Summary(
                    median(values),
                    min(values),
                    max(values),
                    series.run_id,
                    series.machine,
                    series.server,
                )
        return summaries


def select_summaries(
    summaries: Summaries, row_key: str, network: Network, metric: Metric
) -> dict[str, Summary]:
    """Returns the matching summaries by label, best first, but only from the subject's server."""
    subject = summaries.get(SummaryKey(row_key, network, metric.key, SUBJECT_LABEL))
    selected = [
        (key.label, summary)
        for key, summary in summaries.items()
        if (key.row, key.network, key.metric) == (row_key, network, metric.key)
        and (subject is None or summary.server == subject.server)
    ]
    return dict(sorted(selected, key=lambda item: item[1].median, reverse=metric.higher_is_better))


@dataclass(frozen=True)
class Comparison:
    """One figure on one network."""

    row: Row
    figure: Figure
    network: Network
    subject: Summary | None
    peers: dict[str, Summary]  # those with a result, best first

    @property
    def best_peer(self) -> str | None:
        return next(iter(self.peers), None)

    @property
    def has_missing_peers(self) -> bool:
        return len(self.peers) < len(self.row.get_compared_cases(self.figure, self.network))

    @property
    def mixes_runs(self) -> bool:
        return len({side.run_id for side in (self.subject, *self.peers.values()) if side}) > 1

    @property
    def score(self) -> float | None:
        """The value that `figure.target` bounds, or None if a result is missing."""
        if self.subject is None:
            return None
        if not self.figure.compare_with:
            return self.subject.median
        if self.best_peer is None:
            return None
        peer_median = self.peers[self.best_peer].median
        if self.figure.by_difference:
            return self.subject.median - peer_median
        return self.subject.median / peer_median if peer_median else None

    @property
    def meets_target(self) -> bool | None:
        score, target = self.score, self.figure.target
        if score is None or target is None:
            return None
        return score >= target if self.figure.metric.higher_is_better else score <= target


def build_comparisons(
    rows: Sequence[Row], networks: Sequence[Network], summaries: Summaries
) -> list[Comparison]:
    comparisons = []
    for row, network, figure in _iterate_figures(rows, networks):
        by_label = select_summaries(summaries, row.key, network, figure.metric)
        peer_labels = row.get_compared_cases(figure, network)
        peers = {label: summary for label, summary in by_label.items() if label in peer_labels}
        comparisons.append(Comparison(row, figure, network, by_label.get(SUBJECT_LABEL), peers))
    return comparisons
