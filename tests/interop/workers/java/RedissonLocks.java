import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.ArrayDeque;
import java.util.Deque;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.ShardedSubscriptionMode;

/** Redisson's locks. One thread acquires all of them, so they are reentrant. */
final class RedissonLocks implements Worker.Locks {
    private static final int TIMEOUT_MS = 30_000;
    private static final long WATCHDOG_LEASE = -1;

    private final RedissonClient redisson;
    private final Deque<RLock> heldLocks = new ArrayDeque<>();

    RedissonLocks(String url, String topology, long watchdogMs) {
        var config = new Config().setLockWatchdogTimeout(watchdogMs).setNettyThreads(2);
        if (topology.equals("single")) {
            config.useSingleServer().setAddress(url).setConnectionMinimumIdleSize(2)
                    .setTimeout(TIMEOUT_MS);
        } else if (topology.equals("sentinel")) {
            String[] parts = url.split("://|#");
            var servers = config.useSentinelServers().setMasterName(parts[2]).setTimeout(TIMEOUT_MS)
                    .setMasterConnectionMinimumIdleSize(2).setSlaveConnectionMinimumIdleSize(2);
            for (String address : parts[1].split(",")) {
                servers.addSentinelAddress("redis://" + address);
            }
        } else {
            config.useClusterServers().addNodeAddress(url).setMasterConnectionMinimumIdleSize(2)
                    .setSlaveConnectionMinimumIdleSize(2).setTimeout(TIMEOUT_MS)
                    .setShardedSubscriptionMode(topology.equals("unsharded")
                            ? ShardedSubscriptionMode.OFF : ShardedSubscriptionMode.AUTO);
        }
        redisson = Redisson.create(config);
    }

    @Override
    public boolean acquire(String kind, String name, long waitMs, long leaseMs) throws Exception {
        RLock lock = switch (kind) {
            case "rlock" -> redisson.getLock(name);
            case "fenced" -> redisson.getFencedLock(name);
            case "fair" -> redisson.getFairLock(name);
            case "read" -> redisson.getReadWriteLock(name).readLock();
            case "write" -> redisson.getReadWriteLock(name).writeLock();
            default -> throw new IllegalArgumentException(kind);
        };
        boolean granted = lock.tryLock(waitMs, leaseMs > 0 ? leaseMs : WATCHDOG_LEASE, MILLISECONDS);
        if (granted) {
            heldLocks.push(lock);
        }
        return granted;
    }

    @Override
    public boolean release(String[] command) {
        try {
            heldLocks.pop().unlock();
            return true;
        } catch (IllegalMonitorStateException _) {
            return false;
        }
    }
}
