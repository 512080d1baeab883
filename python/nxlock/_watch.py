"""Observation of a lock's holder, such as a leader."""

import itertools
import threading
from typing import Any, Self

from . import _native
from ._callbacks import watches_by_id
from ._errors import Error
from ._types import Participant, build_participant

_watch_ids = itertools.count(1)


class BaseWatch:
    """Keeps only the latest state, so a slow reader needs no unbounded queue."""

    def __init__(self, client: object, connection: _native.Connection, name: str) -> None:
        self._client = client  # A client that is garbage collected ends its watches.
        self._update: tuple[Participant | None, Error | None] = None, None
        self._read_update: object = self._update
        self._is_stopped = False
        #: Why the holder is unknown, if the last item was None for that reason.
        self.error: Error | None = None
        watch_id = next(_watch_ids)
        watches_by_id[watch_id] = self
        self._watch = _native.watch_holder(connection, name, watch_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _wake_reader(self) -> None:
        raise NotImplementedError

    def _store_update(self, row: tuple[Any, ...] | None, error: Error | None) -> None:
        self._update = build_participant(row) if row else None, error
        self._wake_reader()

    def _is_readable(self) -> bool:
        return self._is_stopped or self._update is not self._read_update

    def _read_holder(self) -> Participant | None:
        self._read_update = holder, self.error = self._update
        return holder

    def stop(self) -> None:
        """Ends the watch and its iteration. Any thread may call it."""
        if self._is_stopped:
            return
        self._is_stopped = True
        if watch := getattr(self, "_watch", None):  # missing if __init__ raised
            watch.stop()
        self._wake_reader()


class HolderWatch(BaseWatch):
    """Yields the current holder and each later one; None if the lock is free or it is unknown."""

    def __init__(self, client: object, connection: _native.Connection, name: str) -> None:
        self._changed = threading.Condition()
        super().__init__(client, connection, name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Participant | None:
        if not self._is_stopped:  # After a fork, the condition's mutex may be locked.
            with self._changed:
                self._changed.wait_for(self._is_readable)
        if self._is_stopped:
            raise StopIteration
        return self._read_holder()

    def _wake_reader(self) -> None:
        with self._changed:
            self._changed.notify_all()
