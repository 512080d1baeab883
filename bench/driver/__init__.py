"""Runs the benchmark, and reports and publishes its results. Start it with scripts/bench."""
