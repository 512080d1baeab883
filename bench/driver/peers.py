"""The lock implementations under test. Versions are pinned in bench/workers."""

from dataclasses import replace

from .model import Peer

NXLOCK = Peer("nxlock", "c", "nxlock")
NXLOCK_NOWAIT = Peer("nxlock, release not awaited", "c", "nxlock-nowait")
NXLOCK_RETAINED = Peer("nxlock, opt-in retain_ms", "c", "nxlock-retained")
NXLOCK_PER_THREAD = Peer("nxlock, one client per thread", "c", "nxlock-per-thread")
NXLOCK_CPP = Peer("nxlock, C++", "cpp", "nxlock-cpp")
NXLOCK_HIT = Peer("nxlock, cached", "c", "nxlock-hit")
NXLOCK_DUPLICATE = Peer("nxlock, once", "c", "nxlock-duplicate")
# As a peer it needs another label than results.SUBJECT_LABEL.
C_CALLS = replace(NXLOCK, label="the C calls")
NXLOCK_PYTHON = Peer("nxlock, Python", "python", "nxlock-python")
PING = Peer("PING", "c", "ping")
SYSTEM = Peer("system tools", "c", "system")

HIREDIS = Peer("bare hiredis", "c", "hiredis", poll_ms=1)
DELEX = Peer("bare SET and DELEX", "c", "delex", poll_ms=1)  # DELIFEQ on Valkey
HIREDIS_GET = Peer("bare hiredis GET", "c", "get")
HIREDIS_SET_NX = Peer("bare hiredis SET NX", "c", "set-nx")
TEXTBOOK = Peer("textbook", "c", "textbook")
REDISSON = Peer("Redisson", "java", "redisson")
REDISSON_FAIR = Peer("Redisson fair", "java", "redisson-fair")
REDISSON_GROUP = Peer("Redisson group", "java", "redisson-group")
REDSYNC = Peer("redsync", "go", "redsync")
RUEIDISLOCK = Peer("rueidislock", "go", "rueidislock")
REDIS_PY = Peer("redis-py", "python", "redis-py")
REDIS_PY_ASYNCIO = Peer("redis-py asyncio", "python", "redis-py-asyncio")
PYTHON_REDIS_LOCK = Peer("python-redis-lock", "python", "python-redis-lock")
POTTERY = Peer("pottery", "python", "pottery")
REDIS_SEMAPHORE = Peer("redis-semaphore", "node", "redis-semaphore")
ZOOKEEPER = Peer("ZooKeeper", "java", "curator", topology="zookeeper")
ETCD = Peer("etcd", "go", "etcd", topology="etcd")


def with_1ms_polling(peer: Peer) -> Peer:
    """Returns `peer` with a retry interval of 1 ms."""
    return replace(peer, label=f"{peer.label} at 1 ms", poll_ms=1)


LIBRARIES = (REDISSON, REDISSON_FAIR, REDSYNC, RUEIDISLOCK, REDIS_PY, REDIS_SEMAPHORE)
ALL_PEERS = (HIREDIS, DELEX, TEXTBOOK, *LIBRARIES)
CONTENTION_PEERS = (
    *ALL_PEERS,
    *map(with_1ms_polling, (TEXTBOOK, REDSYNC, REDIS_PY, REDIS_SEMAPHORE)),
)
ASYNCHRONOUS_LIBRARIES = (REDISSON, REDSYNC, RUEIDISLOCK, REDIS_SEMAPHORE)
PYTHON_LIBRARIES = (REDIS_PY, REDIS_PY_ASYNCIO, PYTHON_REDIS_LOCK, POTTERY)
ASYNCIO_LIBRARIES = (REDIS_PY_ASYNCIO, POTTERY)
