import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.List;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/** ZooKeeper's lock recipe. */
final class Curator implements Client {
    private final CuratorFramework curator;

    Curator(Job job) throws InterruptedException {
        String address = job.getString("url").replace("zookeeper://", "");
        curator = CuratorFrameworkFactory.newClient(address, new RetryOneTime(100));
        curator.start();
        curator.blockUntilConnected();
    }

    @Override
    public Lock createLock(List<String> names, boolean shared) {
        var mutex = new InterProcessMutex(curator, "/" + names.getFirst());
        return new Lock() {
            @Override
            public boolean acquire(long waitMs) throws Exception {
                return mutex.acquire(waitMs, MILLISECONDS);
            }

            @Override
            public void release() throws Exception {
                mutex.release();
            }
        };
    }

    @Override
    public void close() {
        curator.close();
    }
}
