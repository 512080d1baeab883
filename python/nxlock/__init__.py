"""Distributed locks on Redis. nxlock.asyncio has the asyncio client."""

from ._blocking import Client, Lock, LockContext, OnceLock
from ._errors import (
    AbortedError,
    BusyError,
    ClosedError,
    ConflictError,
    DeniedError,
    DoneError,
    Error,
    InvalidError,
    LostError,
    NoResourcesError,
    UnavailableError,
    UnknownResultError,
)
from ._native import VERSION
from ._options import HoldOptions, LockOptions
from ._types import (
    Counters,
    Credentials,
    Event,
    Guarantee,
    Loss,
    Participant,
    Report,
    Run,
    ServerReport,
    State,
    Ticket,
)
from ._watch import HolderWatch
lazy from . import asyncio as asyncio

__version__ = VERSION

__all__ = [
    "AbortedError",
    "BusyError",
    "Client",
    "ClosedError",
    "ConflictError",
    "Counters",
    "Credentials",
    "DeniedError",
    "DoneError",
    "Error",
    "Event",
    "Guarantee",
    "HoldOptions",
    "HolderWatch",
    "InvalidError",
    "Lock",
    "LockContext",
    "LockOptions",
    "Loss",
    "LostError",
    "NoResourcesError",
    "OnceLock",
    "Participant",
    "Report",
    "Run",
    "ServerReport",
    "State",
    "Ticket",
    "UnavailableError",
    "UnknownResultError",
]
