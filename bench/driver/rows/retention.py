"""Lock retention. `retain_ms` is off by default, so every title says that the row is opt-in."""

from dataclasses import replace

from ..model import Figure, LockLoop, Metric
from ..peers import ALL_PEERS, CONTENTION_PEERS, NXLOCK_RETAINED
from .common import DELAYED, SINGLE_THREAD, make_row

RETENTION = (
    make_row(
        "opt-in-retained",
        "Opt-in `retain_ms`: 1 thread, the same name again",
        replace(SINGLE_THREAD, reuse_names=True),
        Figure(Metric.RATE, 50, ALL_PEERS, DELAYED),
        subject=NXLOCK_RETAINED,
    ),
    make_row(
        "opt-in-recall",
        "Opt-in `retain_ms`: acquiring a lock that another process retains idle",
        LockLoop(process_count=2, name_count=100, name_order="rotation"),
        Figure(Metric.WAIT_RTTS, 2.5, networks=DELAYED, physical_limit=2),
        subject=NXLOCK_RETAINED,
    ),
    make_row(
        "opt-in-affinity",
        "Opt-in `retain_ms`: 64 threads in 2 processes, 1,000 names, 95% affinity",
        LockLoop(process_count=2, concurrency=32, name_count=1000, name_order="affinity"),
        Figure(Metric.RATE, 4, CONTENTION_PEERS, DELAYED),
        subject=NXLOCK_RETAINED,
    ),
)
