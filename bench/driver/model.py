"""The types that describe workloads, metrics and the rows of the result table."""

from dataclasses import dataclass, fields
from enum import Enum
from typing import Literal

# "rtt1ms" goes through the delay proxy, which adds 1 ms to each round trip.
type Network = Literal["loopback", "rtt1ms"]
type Runtime = Literal["c", "cpp", "go", "java", "node", "python"]
type Topology = Literal["single", "tls", "quorum", "cluster", "zookeeper", "etcd"]
NETWORKS: tuple[Network, ...] = ("loopback", "rtt1ms")

type Sample = dict[str, float]
"""The result of one measurement: a value per metric key."""


class BenchError(Exception):
    """A measurement failed or is invalid."""


@dataclass(frozen=True)
class Peer:
    """A lock implementation under test. `lock` selects the adapter in the runtime's worker."""

    label: str
    runtime: Runtime
    lock: str
    poll_ms: int = 0  # 0: the peer's default
    topology: Topology | None = None  # overrides the workload's
    build: str = ""  # the label of another nxlock build; empty for the working tree's


@dataclass(frozen=True)
class LockLoop:
    """Contenders acquire, hold and release in a loop."""

    process_count: int = 1
    concurrency: int = 1  # contenders per process
    mode: Literal["threads", "async"] = "threads"
    name_count: int = 0  # shared by all contenders; 0: new names for each acquisition
    reuse_names: bool = False  # with name_count 0: each contender keeps its own names
    # With name_count. "fixed": a contender always uses one name. "rotation": all use every name in
    # turn, evenly spaced. "affinity": at random, mostly from the share of the contender's process.
    name_order: Literal["fixed", "rotation", "affinity"] = "fixed"
    names_per_lock: int = 1
    name_length: int = 0
    shared: bool = False
    write_every: int = 0  # with `shared`: every nth iteration is exclusive
    permits: int = 0
    weight: int = 1  # permits per hold
    held_count: int = 0  # shared locks or permits held on the name for the whole run
    hold_us: int = 0
    think_us: int = 0  # delay between a release and the next acquire
    topology: Topology = "single"
    duration_factor: float = 1  # multiplies --seconds


@dataclass(frozen=True)
class Idle:
    """A client only holds locks or waits. Measured once, concurrently with other such cases."""

    held_count: int = 0
    waiter_count: int = 0
    name_length: int = 0


@dataclass(frozen=True)
class Commands:
    """Commands whose times are summed.

    Placeholders: {nxlock}, {url}, {port}, {name}, {temp_directory}.
    """

    command_lines: tuple[str, ...]
    held_count: int = 0  # locks that another client holds meanwhile
    holder_count: int = 0  # shared holders of the lock {name}
    other_key_count: int = 0  # keys that are not locks
    min_output_lines: int = 0  # per command
    topology: Topology = "single"


@dataclass(frozen=True)
class Refill:
    """All threads read the same missing cache entry at the same time."""

    process_count: int = 1
    concurrency: int = 1
    load_us: int = 200_000


@dataclass(frozen=True)
class LeaderChange:
    """A lock passes to a waiter while observers watch its holder."""

    process_count: int = 1
    concurrency: int = 1  # observers per process


@dataclass(frozen=True)
class Holders:
    """One client acquires many locks, renews them for `seconds`, and releases them."""

    held_count: int
    seconds: float
    shared: bool = False  # readers of one name, instead of one exclusive lock per name
    restart: bool = False  # the server is killed and restarted, empty, once all are held
    evict: bool = False  # the server may evict, and loses the readers' record once all are held
    query: str = ""  # appended to the URL


@dataclass(frozen=True)
class Waiters:
    """Many acquires of one client arrive at once on a busy name."""

    waiter_count: int
    timeout_ms: int = 0  # exclusive waiters that all time out; 0: readers that are all granted
    stall_ms: int = 0  # the server is suspended this long when they arrive


@dataclass(frozen=True)
class ValueReads:
    """One client holds locks while it reads large cached values with limited bandwidth."""

    concurrency: int = 32
    value_size: int = 1_000_000
    bytes_per_second: int = 12_500_000
    held_count: int = 10
    seconds: float = 12


@dataclass(frozen=True)
class ProcessTree:
    """`nxlock run` gets TERM while each descendant of its command has a session of its own."""

    descendant_count: int


# Measured once, after the rounds, each case on a server of its own. Not a `type` statement,
# because isinstance() rejects those.
Stress = Holders | Waiters | ValueReads | ProcessTree
type Workload = LockLoop | Idle | Commands | Refill | LeaderChange | Stress


@dataclass(frozen=True)
class Case:
    """The parameters of one measurement. Rows that contain the same case share its samples."""

    peer: Peer
    workload: Workload
    network: Network

    @property
    def key(self) -> str:
        settings = [
            f"{field.name}={getattr(self.workload, field.name)}"
            for field in fields(self.workload)
            if getattr(self.workload, field.name) != field.default
        ]
        return ", ".join([self.peer.label, self.network, type(self.workload).__name__, *settings])


class Metric(Enum):
    """A metric's label, its unit, and whether higher values are better."""

    RATE = ("acquisitions/s", "", True)
    CALLS = ("calls/s", "", True)
    LOADS = ("loader calls", "", False)
    LAG = ("delay from load to last caller", " ms", False)
    NOTIFICATION_LAG = ("delay from release to last observer", " ms", False)
    WAIT_P50 = ("median wait", " ms", False)
    WAIT_P99 = ("p99 wait", " ms", False)
    WAIT_MAX = ("maximum wait", " ms", False)
    WAIT_RTTS = ("acquire, in round trips", "", False)
    HANDOFF_RTTS = ("handoff, in round trips", "", False)
    REQUESTS = ("requests per acquisition", "", False)
    SHARE = ("slowest process's fraction of a fair share", "", True)
    CLIENT_US = ("client CPU per acquisition", " µs", False)
    SERVER_US = ("server CPU per acquisition", " µs", False)
    JIT = ("JIT compilation time", "%", False)
    LOST = ("locks lost", "", False)
    FAILED = ("failed calls", "", False)
    LONGEST_SCRIPT = ("longest script", " ms", False)
    BYTES = ("client memory per item", " B", False)
    SERVER_BYTES = ("server memory per item", " B", False)
    SETUP_US = ("acquire time per lock", " µs", False)
    CLIENT_CPU = ("client CPU", "% of a core", False)
    SERVER_CPU = ("server CPU", "% of a core", False)
    ELAPSED = ("time", " ms", False)
    PEAK_MB = ("peak memory", " MB", False)

    def __init__(self, label: str, unit: str, higher_is_better: bool) -> None:
        self.label = label
        self.unit = unit
        self.higher_is_better = higher_is_better

    @property
    def key(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Baseline:
    """Another workload to compare with, run by `peer` or, by default, by the row's subject."""

    label: str
    workload: Workload
    peer: Peer | None = None


@dataclass(frozen=True)
class Figure:
    """One line of the result table.

    With `compare_with`, `target` bounds the ratio (with `by_difference`, the difference) of the
    subject's value to that of the best peer or of the baseline. Otherwise it bounds the value
    itself. It is a minimum if higher is better, and otherwise a maximum. `physical_limit` is the
    best value that the workload's round trips and hold times allow.
    """

    metric: Metric
    target: float | None = None
    compare_with: tuple[Peer, ...] | Baseline = ()
    networks: tuple[Network, ...] = ("loopback",)
    by_difference: bool = False
    physical_limit: float | None = None


@dataclass(frozen=True)
class Row:
    """A workload, the nxlock variant that runs it (`subject`), and the figures to report."""

    key: str
    title: str
    subject: Peer
    workload: Workload
    figures: tuple[Figure, ...]

    def get_subject_case(self, network: Network) -> Case:
        return Case(self.subject, self.workload, network)

    def get_compared_cases(self, figure: Figure, network: Network) -> dict[str, Case]:
        """Returns the cases that `figure` compares the subject with, by label."""
        compare_with = figure.compare_with
        if isinstance(compare_with, Baseline):
            peer = compare_with.peer or self.subject
            return {compare_with.label: Case(peer, compare_with.workload, network)}
        return {peer.label: Case(peer, self.workload, network) for peer in compare_with}

    def list_cases(self) -> list[Case]:
        cases = [
            case
            for network in NETWORKS
            for figure in self.figures
            if network in figure.networks
            for case in (
                self.get_subject_case(network),
                *self.get_compared_cases(figure, network).values(),
            )
        ]
        return list(dict.fromkeys(cases))
