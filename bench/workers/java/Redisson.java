import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.nio.NioIoHandler;
import java.util.List;
import java.util.concurrent.CompletionStage;
import org.redisson.api.RLock;
import org.redisson.api.RPermitExpirableSemaphore;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Redisson's locks, with the watchdog on as it is by default. */
final class Redisson implements Client {
    private static final long PERMIT_LEASE_MS = 10_000;
    private static final long WATCHDOG_LEASE = -1;
    /** One thread per core is faster than the default of 32. Shared by all jobs, to stay warm. */
    private static final EventLoopGroup EVENT_LOOPS = new MultiThreadIoEventLoopGroup(
            Runtime.getRuntime().availableProcessors(), NioIoHandler.newFactory());

    private final Job job;
    private final RedissonClient redisson;

    Redisson(Job job) {
        this.job = job;
        int concurrency = job.getInt("concurrency");
        int poolSize = Math.max(concurrency, 64);
        var config = new Config().setEventLoopGroup(EVENT_LOOPS);
        if (job.getInt("cluster") != 0) {
            config.useClusterServers().addNodeAddress(job.getString("url"))
                    .setMasterConnectionPoolSize(poolSize)
                    .setMasterConnectionMinimumIdleSize(concurrency);
        } else {
            config.useSingleServer().setAddress(job.getString("url"))
                    .setConnectionPoolSize(poolSize).setConnectionMinimumIdleSize(concurrency);
        }
        redisson = org.redisson.Redisson.create(config);
    }

    @Override
    public Lock createLock(List<String> names, boolean shared) {
        if (job.getInt("permits") != 0) {
            return createPermitLock(redisson.getPermitExpirableSemaphore(names.getFirst()));
        }
        RLock lock = selectLock(names, shared);
        return new Lock() {
            @Override
            public boolean acquire(long waitMs) throws InterruptedException {
                return lock.tryLock(waitMs, MILLISECONDS);
            }

            @Override
            public void release() {
                lock.unlock();
            }
        };
    }

    @Override
    public AsyncLock createAsyncLock(String name, int slotIndex) {
        RLock lock = selectLock(List.of(name), false);
        return new AsyncLock() {
            @Override
            public CompletionStage<Boolean> acquire(long waitMs) {
                return lock.tryLockAsync(waitMs, WATCHDOG_LEASE, MILLISECONDS, slotIndex);
            }

            @Override
            public CompletionStage<Void> release() {
                return lock.unlockAsync(slotIndex);
            }
        };
    }

    @Override
    public void close() {
        redisson.shutdown();
    }

    private RLock selectLock(List<String> names, boolean shared) {
        String name = names.getFirst();
        if (job.getString("lock").equals("redisson-fair")) {
            return redisson.getFairLock(name);
        }
        if (job.getString("lock").equals("redisson-group")) {
            return redisson.getMultiLock(job.getString("name_prefix"), List.<Object>copyOf(names));
        }
        if (names.size() > 1) {
            return redisson.getMultiLock(
                    names.stream().map(redisson::getLock).toArray(RLock[]::new));
        }
        if (job.getInt("shared") != 0) {
            var readWriteLock = redisson.getReadWriteLock(name);
            return shared ? readWriteLock.readLock() : readWriteLock.writeLock();
        }
        return redisson.getLock(name);
    }

    private static Lock createWeightedLock(RPermitExpirableSemaphore semaphore, int weight) {
        return new Lock() {
            private List<String> permitIds;

            @Override
            public boolean acquire(long waitMs) throws InterruptedException {
                permitIds = semaphore.tryAcquire(weight, waitMs, PERMIT_LEASE_MS, MILLISECONDS);
                return !permitIds.isEmpty();
            }

            @Override
            public void release() {
                semaphore.release(permitIds);
            }
        };
    }

    private Lock createPermitLock(RPermitExpirableSemaphore semaphore) {
        semaphore.trySetPermits(job.getInt("permits"));
        if (job.getInt("weight") > 1) {
            return createWeightedLock(semaphore, job.getInt("weight"));
        }
        return new Lock() {
            private String permitId;

            @Override
            public boolean acquire(long waitMs) throws InterruptedException {
                permitId = semaphore.tryAcquire(waitMs, PERMIT_LEASE_MS, MILLISECONDS);
                return permitId != null;
            }

            @Override
            public void release() {
                semaphore.release(permitId);
            }
        };
    }
}
