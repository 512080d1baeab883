"""The C++ and Python interfaces."""

from ..model import (
    Figure,
    Metric,
)
from ..peers import (
    ASYNCIO_LIBRARIES,
    C_CALLS,
    NXLOCK_CPP,
    NXLOCK_PYTHON,
    PYTHON_LIBRARIES,
)
from .common import CONTENDED, IN_FLIGHT, QUEUE, SINGLE_THREAD, make_row

# The contended row passes the lock between threads without I/O, so it shows overhead the most.
CPP = tuple(
    make_row(key, title, workload, Figure(Metric.RATE, 0.97, (C_CALLS,)), subject=NXLOCK_CPP)
    for key, title, workload in (
        ("cpp-single", "C++, 1 thread", SINGLE_THREAD),
        ("cpp-contended", "C++, 32 threads, one name", CONTENDED),
    )
)

PYTHON = tuple(
    make_row(f"python-{key}", f"Python, {title}", workload, figure, subject=NXLOCK_PYTHON)
    for key, title, workload, figure in (
        ("single", "1 thread", SINGLE_THREAD, Figure(Metric.RATE, 2.5, PYTHON_LIBRARIES)),
        ("async", "256 tasks", IN_FLIGHT, Figure(Metric.RATE, 5, ASYNCIO_LIBRARIES)),
        ("contended", "32 threads, one name", CONTENDED, Figure(Metric.RATE, 10, PYTHON_LIBRARIES)),
        (
            "queue",
            "8 processes, one name",
            QUEUE,
            Figure(Metric.WAIT_P99, 1 / 4, PYTHON_LIBRARIES, physical_limit=6),
        ),
    )
)
