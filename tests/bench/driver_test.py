"""Tests the benchmark driver: exclusion checks, metrics, comparisons and publishing."""

import shutil
import tempfile
import unittest
from pathlib import Path

from driver import builds, iterations, publish, report
from driver.model import NETWORKS, BenchError, Figure, LockLoop, Metric, Row
from driver.peers import HIREDIS, NXLOCK, REDSYNC
from driver.results import SampleStore, Series, Summary, SummaryKey, build_comparisons, map_cases
from driver.rows import ROWS

ROOT = Path(__file__).resolve().parents[2]


def make_iteration(slot_index, acquired_ns, released_ns, shared=0, requested_ns=0):
    return iterations.Iteration(requested_ns, acquired_ns, released_ns, slot_index, shared)


class Exclusion(unittest.TestCase):
    def assert_overlap(self, workload, *log):
        with self.assertRaisesRegex(BenchError, "OVERLAP"):
            iterations.check_exclusion(log, workload)

    def test_one_holder_at_a_time(self):
        workload = LockLoop(concurrency=3, name_count=1)
        timed_out = make_iteration(2, 15, 0)
        iterations.check_exclusion(
            [make_iteration(1, 20, 30), timed_out, make_iteration(0, 10, 20)], workload
        )
        self.assert_overlap(workload, make_iteration(1, 19, 30), make_iteration(0, 10, 20))

    def test_readers_overlap_each_other_but_not_a_writer(self):
        workload = LockLoop(concurrency=3, name_count=1, shared=True)
        readers = [make_iteration(0, 10, 50, shared=1), make_iteration(1, 20, 30, shared=1)]
        iterations.check_exclusion([*readers, make_iteration(2, 50, 60)], workload)
        self.assert_overlap(workload, *readers, make_iteration(2, 40, 60))
        self.assert_overlap(workload, *readers, make_iteration(2, 5, 11))

    def test_permits_bound_the_holders(self):
        holds = [make_iteration(0, 10, 50), make_iteration(1, 20, 50)]
        iterations.check_exclusion(holds, LockLoop(concurrency=3, name_count=1, permits=2))
        self.assert_overlap(
            LockLoop(concurrency=3, name_count=1, permits=2), *holds, make_iteration(2, 30, 40)
        )
        self.assert_overlap(LockLoop(concurrency=3, name_count=1, permits=2, held_count=1), *holds)

    def test_multi_locks_conflict_only_on_a_common_name(self):
        workload = LockLoop(concurrency=3, name_count=8, names_per_lock=3)
        iterations.check_exclusion([make_iteration(0, 10, 50), make_iteration(1, 20, 50)], workload)
        self.assert_overlap(workload, make_iteration(0, 10, 50), make_iteration(2, 20, 50))


class Metrics(unittest.TestCase):
    def test_starvation_shows_in_share_and_maximum_wait(self):
        ms = 1_000_000
        busy = [
            make_iteration(0, t * ms, (t + 1) * ms, requested_ns=(t - 1) * ms)
            for t in range(2, 200, 2)
        ]
        starved = make_iteration(1, 250 * ms, 0)
        workload = LockLoop(process_count=2, name_count=1)
        metrics = iterations.compute_metrics(
            [*busy, starved], workload, range(100 * ms, 200 * ms), None
        )
        self.assertEqual(metrics[Metric.RATE], 500)
        self.assertEqual(metrics[Metric.SHARE], 0)
        self.assertEqual(metrics[Metric.WAIT_P50], 1)
        self.assertEqual(metrics[Metric.WAIT_MAX], 200)


class Comparisons(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        peers = (HIREDIS, REDSYNC)
        figures = (Figure(Metric.RATE, 2, peers), Figure(Metric.WAIT_P99, 0.5, peers))
        self.row = Row("row", "A row", NXLOCK, LockLoop(), figures)

    def store_and_compare(self, run_id, *values_by_case, server="Redis 8"):
        store = SampleStore(self.directory / "samples.json")
        measured = {
            case: Series(
                run_id, "machine", server, [{"rate": value, "wait_p99": value} for value in values]
            )
            for case, values in zip(self.row.list_cases(), values_by_case, strict=False)
        }
        store.update_series([self.row], measured)
        store.write_file()
        return build_comparisons([self.row], NETWORKS, store.summarize_rows([self.row], NETWORKS))

    def test_medians_are_compared_with_the_best_peer_for_each_figure(self):
        rate, wait = self.store_and_compare("first", [1, 40, 900], [10], [20])
        self.assertEqual((rate.best_peer, rate.score, rate.meets_target), ("redsync", 2, True))
        self.assertEqual(
            (wait.best_peer, wait.score, wait.meets_target), ("bare hiredis", 4, False)
        )
        self.assertIn("1 of 2 targets met", report.format_terminal_report([rate, wait]))

    def test_comparison_across_runs_is_marked(self):
        comparisons = self.store_and_compare("first", [40], [10], [20])
        self.assertNotIn("†", report.format_terminal_report(comparisons))
        rate, _ = self.store_and_compare("second", [30])
        self.assertEqual(rate.score, 1.5)
        self.assertIn("†", report.format_terminal_report([rate]))

    def test_peer_measured_on_another_server_is_not_compared(self):
        self.store_and_compare("first", [40], [10], [20], server="Redis 7")
        rate, _ = self.store_and_compare("second", [30], [10])
        self.assertEqual((list(rate.peers), rate.score), (["bare hiredis"], 3))

    def test_builds_are_reported_side_by_side(self):
        self.row = builds.make_build_row(self.row, ["old", "older"])
        self.assertEqual([case.peer.build for case in self.row.list_cases()], ["", "old", "older"])
        comparisons = self.store_and_compare("first", [40], [10], [80])
        table = report.format_build_report(comparisons, ["old", "older"])
        self.assertRegex(table, r"acquisitions/s +\| 40 +\| 10 +\| 4.00x +\| 80 +\| 0.500x")

    def test_unknown_build_is_an_error(self):
        with self.assertRaisesRegex(BenchError, "neither a git revision nor a prefix"):
            builds.install_build(str(self.directory / "missing"), self.directory)

    def test_comparison_with_a_missing_peer_is_marked(self):
        comparisons = self.store_and_compare("first", [40], [10])
        self.assertIn("†", report.format_terminal_report(comparisons))


class PublishedDocuments(unittest.TestCase):
    def test_documents_match_the_data_file(self):
        for path, expected in publish.generate_documents(ROOT).items():
            with self.subTest(path=path.name):
                message = "regenerate it with: scripts/bench --rounds 0 --publish"
                self.assertEqual(path.read_text(encoding="utf-8"), expected, message)

    def test_data_file_has_no_unknown_keys(self):
        for summaries in publish.read_published(ROOT).values():
            self.assertEqual(set(summaries) - set(map_cases(ROWS, NETWORKS)), set())


class Publishing(unittest.TestCase):
    KEY = SummaryKey("single", "loopback", "rate", "nxlock")

    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for path in [ROOT / publish.DATA_FILE, *publish.generate_documents(ROOT)]:
            copy = self.root / path.relative_to(ROOT)
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(path, copy)
        self.published = publish.read_published(ROOT)
        summaries = publish.select_main_setup(self.published)
        self.setup_key = next(key for key, value in self.published.items() if value is summaries)
        self.server = summaries[self.KEY].server

    def test_another_server_gets_its_own_table_and_changes_no_headline(self):
        peer_key = self.KEY._replace(label=HIREDIS.label)
        measured = {
            key: Summary(value, value, value, "9999", "machine", "Valkey 99")
            for key, value in ((self.KEY, 777), (peer_key, 111))
        }
        publish.publish_results(self.root, "valkey-volatile-lru", measured)
        self.assertEqual((self.root / "README.md").read_text(), (ROOT / "README.md").read_text())
        table = (self.root / "docs/performance.md").read_text().partition("### Valkey 99")[2]
        self.assertIn("| 777 | bare hiredis: 111 | 7.0x |", table)

    def test_partial_run_updates_only_its_entries_and_all_documents(self):
        summary = Summary(7_770_000, 7_000_000, 8_000_000, "9999", "machine", self.server)
        publish.publish_results(self.root, self.setup_key, {self.KEY: summary})
        self.published[self.setup_key][self.KEY] = summary
        self.assertEqual(publish.read_published(self.root), self.published)
        for path in publish.generate_documents(self.root):
            content = path.read_text(encoding="utf-8")
            self.assertIn("7,770,000", content, path.name)
            self.assertEqual("†" in content, path.suffix == ".md", path.name)

    def test_older_run_does_not_replace_published_entry(self):
        summary = Summary(1, 1, 1, "1999", "machine", self.server)
        publish.publish_results(self.root, self.setup_key, {self.KEY: summary})
        self.assertEqual(publish.read_published(self.root), publish.read_published(ROOT))

    def test_text_outside_the_markers_is_preserved(self):
        readme = self.root / "README.md"
        readme.write_text(f"above\n{publish.BEGIN_MARKER}\nSTALE\n{publish.END_MARKER}\nbelow\n")
        publish.publish_results(self.root, self.setup_key, {})
        content = readme.read_text(encoding="utf-8")
        self.assertTrue(content.startswith(f"above\n{publish.BEGIN_MARKER}\n"))
        self.assertTrue(content.endswith(f"{publish.END_MARKER}\nbelow\n"))
        self.assertNotIn("STALE", content)

    def test_document_without_markers_is_an_error(self):
        (self.root / "README.md").write_text("no markers\n")
        with self.assertRaisesRegex(BenchError, "README.md must contain"):
            publish.publish_results(self.root, self.setup_key, {})


if __name__ == "__main__":
    unittest.main()
