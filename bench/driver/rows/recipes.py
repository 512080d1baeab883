"""Cached values, duplicate checks and leader election."""

from ..model import (
    Figure,
    LeaderChange,
    Metric,
    Refill,
)
from ..peers import (
    HIREDIS_GET,
    HIREDIS_SET_NX,
    NXLOCK_DUPLICATE,
    NXLOCK_HIT,
    NXLOCK_PER_THREAD,
)
from .common import LOOKUPS, make_row

RECIPES = (
    make_row(
        "refill",
        "1,000 callers in 8 processes, one expired entry",
        Refill(process_count=8, concurrency=125),
        Figure(Metric.LOADS, 1),
        Figure(Metric.LAG, 20),
    ),
    make_row(
        "observers",
        "A leader change, 1,000 observers on 10 clients",
        LeaderChange(process_count=10, concurrency=100),
        Figure(Metric.NOTIFICATION_LAG, 20),
    ),
    make_row(
        "observers-clients",
        "A leader change, 1,000 observers with a client each",
        LeaderChange(process_count=10, concurrency=100),
        Figure(Metric.NOTIFICATION_LAG, 20),
        subject=NXLOCK_PER_THREAD,
    ),
    make_row(
        "hits",
        "Cache hits of 100 bytes, 64 threads, distinct names",
        LOOKUPS,
        Figure(Metric.CALLS, 2, (HIREDIS_GET,)),
        subject=NXLOCK_HIT,
    ),
    make_row(
        "duplicates",
        "Duplicate checks, 64 threads, distinct names",
        LOOKUPS,
        Figure(Metric.CALLS, 2, (HIREDIS_SET_NX,)),
        subject=NXLOCK_DUPLICATE,
    ),
)
