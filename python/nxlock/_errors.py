"""One exception class for each nxl_status."""


class Error(Exception):
    """The base class of nxlock's exceptions."""


class _RemainingTimeError(Error):
    #: Seconds until the other hold or the marker expires, unless renewed; math.inf for never.
    remaining: float = 0.0


class BusyError(_RemainingTimeError):
    """Another holder had the lock until the timeout. Never caused by an outage."""


class DoneError(_RemainingTimeError):
    """The work of a `once` has already been committed."""


class LostError(Error):
    """The hold ended before its release, or a higher fence has used the key."""


class UnavailableError(Error):
    """The server is unreachable, does not reply, or rejects writes."""


class DeniedError(Error):
    """The server rejected the credentials, a command or a certificate."""


class InvalidError(Error, ValueError):
    """An argument is invalid. The call had no effect."""


class ClosedError(Error):
    """The client was closed before or during the call."""


class ConflictError(Error):
    """The name is in use as another kind of lock."""


class NoResourcesError(Error):
    """The process is out of memory, file descriptors or threads."""


class AbortedError(Error):
    """The get_credentials callback failed."""


class UnknownResultError(Error):
    """The reply was lost: the write may have been applied, or may yet be."""


ERROR_BY_STATUS: dict[int, type[Error]] = {
    1: BusyError,
    2: LostError,
    3: UnavailableError,
    4: DeniedError,
    5: InvalidError,
    6: ClosedError,
    7: ConflictError,
    8: NoResourcesError,
    9: DoneError,
    10: AbortedError,
    11: UnknownResultError,
}
