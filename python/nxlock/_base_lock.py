"""A held lock, apart from its release."""

import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._callbacks import deliver_loss, locks_by_address, logger
from ._errors import Error, InvalidError, LostError
from ._operation import operation
from ._options import Duration, convert_optional, convert_to_seconds
from ._types import Loss


class BaseLock:
    __slots__ = ("__weakref__", "_client", "_handle", "_is_watched", "_on_lost", "name")

    def __init__(
        self,
        client: Any,
        handle: _native.Handle,
        name: str | tuple[str, ...],
        options: Mapping[str, Any],
    ) -> None:
        self._handle = handle
        self._client = client  # A client that is garbage collected releases its locks.
        self.name = name
        self._is_watched = False  # whether _watch_loss() has run
        self._on_lost: Callable[[Any], object] | None = options.get("on_lost") if options else None
        if self._on_lost:
            self._watch_loss()

    __del__ = _native.finalize_lock  # calls _release_collected() if the lock is unreleased

    def _release_collected(self) -> None:
        is_held = self._handle.is_held()
        self._unwatch_loss()
        self._handle.discard()
        if is_held:
            message = f"lock {self.name!r} was released by the garbage collector"
            warnings.warn(message, ResourceWarning, stacklevel=2, source=self)

    def __repr__(self) -> str:
        return f"<nxlock.Lock {self.name!r} fence={self.fence} is_held={self.is_held}>"

    def _watch_loss(self) -> None:
        self._is_watched = True
        address = self._handle.get_address()
        locks_by_address[address] = weakref.ref(self)
        # The C library's only notification may have preceded the registration.
        if loss := self.loss:
            if loss is Loss.CLOSED:
                self._unwatch_loss()
            else:
                deliver_loss(address)

    def _unwatch_loss(self) -> None:
        if locks_by_address:
            locks_by_address.pop(self._handle.get_address(), None)

    def _notify_loss(self) -> None:
        raise NotImplementedError

    def _take_listener(self) -> Callable[[Any], object] | None:
        listener, self._on_lost = self._on_lost, None
        return None if self._handle.is_released else listener

    @property
    def fence(self) -> int:
        """The fencing token: greater than that of every earlier hold of the (first) name."""
        return self._handle.get_fence()

    def get_fence(self, name: str) -> int:
        """Returns the fence of one name of a multi-lock."""
        if not (fence := self._handle.get_fence_of(name)):
            raise InvalidError(f"{name!r} is not a name of lock {self.name!r}")
        return fence

    @property
    def is_held(self) -> bool:
        """Whether the hold is valid at this instant. Once false, always false. No I/O."""
        return self._handle.is_held()

    @property
    def remaining(self) -> float:
        """Seconds for which the hold stays valid if no further renewal succeeds. No I/O."""
        return convert_to_seconds(self._handle.get_remaining_ms())

    @property
    def reentry_count(self) -> int:
        """1 plus the hold's unreleased re-entries, or 0 once it has ended."""
        return self._handle.get_reentry_count()

    @property
    def loss(self) -> Loss | None:
        """Why the hold has ended or, within its grace period, is about to."""
        loss = self._handle.get_loss()
        return Loss(loss) if loss else None

    @operation
    async def downgrade(self) -> None:
        """Turns an exclusive hold into a shared one, without a gap."""
        await self._client._call_handle(_native.downgrade, self._handle)

    @operation
    async def extend(self, lease: Duration) -> None:
        """Makes a fixed lease (renew=False) last at least `lease` from now."""
        lease_ms = convert_optional(lease, "lease")
        await self._client._call_handle(_native.extend, self._handle, lease_ms)

    @operation
    async def set_label(self, label: str | None) -> None:
        """Changes the label that inspection and observers see."""
        await self._client._call_handle(_native.set_label, self._handle, label)


def log_unconfirmed_release(error: Error) -> None:
    """The lock was held until the release, so the critical section has succeeded."""
    logger.warning("%s; the release is retried in the background", error)


def report_loss(loss: LostError, block_error: BaseException | None) -> None:
    """Raises `loss`, unless that would replace the exception that is leaving the block."""
    if block_error is None:
        raise loss
    block_error.add_note(f"nxlock: {loss}")
