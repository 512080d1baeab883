"""Quorum, Cluster and TLS."""

from dataclasses import replace

from ..model import (
    Baseline,
    Figure,
    LockLoop,
    Metric,
)
from ..peers import (
    ASYNCHRONOUS_LIBRARIES,
    REDISSON,
    REDSYNC,
)
from .common import (
    DELAYED,
    IN_FLIGHT,
    LISTING,
    UNCONTENDED,
    make_row,
)

DEPLOYMENTS = (
    make_row(
        "quorum-single",
        "Quorum of 5, 1 thread",
        LockLoop(topology="quorum"),
        Figure(Metric.WAIT_RTTS, 1, (REDSYNC,), DELAYED, by_difference=True),
    ),
    make_row(
        "quorum",
        "Quorum of 5, 64 threads",
        replace(UNCONTENDED, topology="quorum"),
        Figure(Metric.RATE, 2, (REDSYNC,), DELAYED),
    ),
    make_row(
        "cluster",
        "Cluster of 3, 64 threads",
        replace(UNCONTENDED, topology="cluster"),
        Figure(Metric.RATE, 2, (REDISSON,)),
    ),
    make_row(
        "cluster-async",
        "Cluster of 3, scattered names, 256 in flight",
        replace(IN_FLIGHT, topology="cluster"),
        Figure(Metric.RATE, 3, ASYNCHRONOUS_LIBRARIES),
        Figure(Metric.SERVER_US),
    ),
    make_row(
        "list-cluster",
        "Cluster of 3, `nxlock list`, 100,000 locks",
        replace(LISTING, topology="cluster"),
        Figure(Metric.ELAPSED, 2000),
        Figure(Metric.PEAK_MB),
    ),
    make_row(
        "tls",
        "TLS, 64 threads",
        replace(UNCONTENDED, topology="tls"),
        Figure(Metric.RATE, 0.75, Baseline("without TLS", UNCONTENDED)),
    ),
)
