"""Maintains bench/published.csv, and generates the documents' figures from it."""

import csv
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from . import chart, report
from .model import NETWORKS, BenchError, Metric
from .peers import ETCD, ZOOKEEPER
from .results import (
    SUBJECT_LABEL,
    Summaries,
    Summary,
    SummaryKey,
    build_comparisons,
    map_cases,
    select_summaries,
)
from .rows import ROWS
from .server_setup import SETUP_KEYS

DATA_FILE = "bench/published.csv"
BEGIN_MARKER, END_MARKER = "<!-- bench:begin -->", "<!-- bench:end -->"

type Published = dict[str, dict[SummaryKey, Summary]]
"""The summaries of each of SETUP_KEYS."""
type Language = Literal["en", "zh"]


class Headline(NamedTuple):
    """One line of the READMEs' table, measured on loopback."""

    row_key: str
    metric: Metric
    english_title: str
    chinese_title: str


HEADLINES = (
    Headline("single", Metric.RATE, "1 thread, acquisitions/s", "单线程，每秒加锁次数"),
    Headline("threads", Metric.RATE, "64 threads on distinct names", "64 个线程，各用一把锁"),
    Headline("contended", Metric.RATE, "32 threads on one name", "32 个线程争用一把锁"),
    Headline("async", Metric.RATE, "256 in flight from one thread", "单线程，256 个并发请求"),
    Headline(
        "queue",
        Metric.WAIT_P99,
        "8 processes on one name, p99 wait",
        "8 个进程争用一把锁，p99 等待时间",
    ),
)
HEADLINE_HEADINGS = {
    "en": ("Workload", "nxlock", "Best peer", "Ratio"),
    "zh": ("负载", "nxlock", "其他实现中的最佳", "比值"),
}
MACHINE_NOTES = {"en": "Measured over loopback on {}.", "zh": "测试环境：{}，本机回环网络。"}
MIXED_RUN_NOTES = {"en": "† Measured in different runs.", "zh": "† 数据来自不同批次的测量。"}


def read_published(root: Path) -> Published:
    published: Published = {setup_key: {} for setup_key in SETUP_KEYS}
    with (root / DATA_FILE).open(newline="", encoding="utf-8") as file:
        for record in csv.DictReader(file):
            key = SummaryKey(*(record[name] for name in SummaryKey._fields))
            published[record["setup"]][key] = Summary(
                float(record["median"]),
                float(record["minimum"]),
                float(record["maximum"]),
                record["run_id"],
                record["machine"],
                record["server"],
            )
    return published


def write_published(root: Path, published: Published) -> None:
    """Writes values with 3 significant digits, in table order. Drops keys that no row reports."""
    with (root / DATA_FILE).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["setup", *SummaryKey._fields, *Summary._fields])
        for setup_key, key in product(SETUP_KEYS, map_cases(ROWS, NETWORKS)):
            if summary := published[setup_key].get(key):
                values = (summary.median, summary.minimum, summary.maximum)
                rounded = (report.format_number(value).replace(",", "") for value in values)
                origin = (summary.run_id, summary.machine, summary.server)
                writer.writerow([setup_key, *key, *rounded, *origin])


def _select_headline(summaries: Summaries, headline: Headline) -> dict[str, Summary]:
    """The READMEs compare only locks on Redis."""
    by_label = select_summaries(summaries, headline.row_key, "loopback", headline.metric)
    excluded_labels = (ZOOKEEPER.label, ETCD.label)
    return {label: summary for label, summary in by_label.items() if label not in excluded_labels}


def select_main_setup(published: Published) -> Summaries:
    """Returns the first setup that has nxlock and a peer for every headline."""
    for summaries in published.values():
        selections = (_select_headline(summaries, headline) for headline in HEADLINES)
        if all(SUBJECT_LABEL in by_label and len(by_label) > 1 for by_label in selections):
            return summaries
    raise BenchError(f"no server in {DATA_FILE} has nxlock and a peer for every headline row")


def _format_results(published: Published) -> str:
    """One table per setup, with the figures that have a result."""
    tables = []
    for summaries in published.values():
        comparisons = build_comparisons(ROWS, NETWORKS, summaries)
        if comparisons := [item for item in comparisons if item.score is not None]:
            servers = sorted({item.subject.server for item in comparisons if item.subject})
            tables.append(
                f"### {'; '.join(servers)}\n\n{report.format_published_report(comparisons)}"
            )
    return "\n\n".join(tables)


def _format_headlines(summaries: Summaries, language: Language) -> str:
    rows, subjects = [], []
    for headline in HEADLINES:
        by_label = _select_headline(summaries, headline)
        subject = by_label.pop(SUBJECT_LABEL)
        subjects.append(subject)
        peer_label, peer = next(iter(by_label.items()))
        ratio = report.format_ratio(subject.median / peer.median, report.PUBLISHED_RATIO_DIGITS)
        mixes_runs = any(summary.run_id != subject.run_id for summary in by_label.values())
        rows.append(
            [
                headline.english_title if language == "en" else headline.chinese_title,
                report.format_number(subject.median) + headline.metric.unit,
                f"{peer_label}: {report.format_number(peer.median)}{headline.metric.unit}",
                ratio + ("†" if mixes_runs else ""),
            ]
        )
    table = report.format_table(HEADLINE_HEADINGS[language], rows, padded=False)
    notes = [MACHINE_NOTES[language].format(report.format_machines(subjects))]
    if "†" in table:
        notes.append(MIXED_RUN_NOTES[language])
    return "\n".join([table, "", *notes])


def _replace_marked_section(path: Path, text: str) -> str:
    """Returns the content of `path` with `text` between the markers."""
    before, _, remainder = path.read_text(encoding="utf-8").partition(BEGIN_MARKER)
    _, end_marker, after = remainder.partition(END_MARKER)
    if not end_marker:
        raise BenchError(f"{path} must contain {BEGIN_MARKER} followed by {END_MARKER}")
    return f"{before}{BEGIN_MARKER}\n\n{text}\n\n{END_MARKER}{after}"


def generate_documents(root: Path) -> dict[Path, str]:
    """Returns the content that each document must have to match DATA_FILE."""
    published = read_published(root)
    summaries = select_main_setup(published)
    sections = {
        root / "README.md": _format_headlines(summaries, "en"),
        root / "README.zh-CN.md": _format_headlines(summaries, "zh"),
        root / "docs/performance.md": _format_results(published),
    }
    documents = {path: _replace_marked_section(path, text) for path, text in sections.items()}
    return documents | {root / "docs/performance.svg": chart.draw_chart(summaries)}


def publish_results(root: Path, setup_key: str, measured: Summaries) -> None:
    """Merges `measured` into DATA_FILE, keeping newer entries, and rewrites the documents."""
    published = read_published(root)
    summaries = published[setup_key]
    for key, summary in measured.items():
        if key not in summaries or summary.run_id >= summaries[key].run_id:
            summaries[key] = summary
    write_published(root, published)
    for path, content in generate_documents(root).items():
        path.write_text(content, encoding="utf-8")
