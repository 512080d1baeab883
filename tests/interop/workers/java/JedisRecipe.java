import java.net.URI;
import java.util.List;
import java.util.UUID;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.Transaction;

/** The textbook lock: SETNX then EXPIRE, released by WATCH, GET, MULTI and DEL. */
final class JedisRecipe implements Worker.Locks {
    private static final int POLL_MS = 10;
    private static final int TIMEOUT_MS = 30_000;

    private final Jedis jedis;
    private String heldName;
    private String heldId;

    JedisRecipe(String url) {
        jedis = new Jedis(URI.create(url), TIMEOUT_MS);
    }

    /** A leaseMs of 0 simulates a crash between SETNX and EXPIRE. */
    @Override
    @SuppressWarnings("deprecation") // The recipe under test uses SETNX.
    public boolean acquire(String kind, String name, long waitMs, long leaseMs) throws Exception {
        heldName = name;
        heldId = UUID.randomUUID().toString();
        long deadlineMs = System.currentTimeMillis() + waitMs;
        while (jedis.setnx("lock:" + name, heldId) == 0) {
            if (System.currentTimeMillis() >= deadlineMs) {
                return false;
            }
            Thread.sleep(POLL_MS);
        }
        if (leaseMs > 0) {
            jedis.expire("lock:" + name, (leaseMs + 999) / 1000);
        }
        return true;
    }

    @Override
    public boolean release(String[] command) {
        return command.length > 1 ? release(command[1], command[2]) : release(heldName, heldId);
    }

    private boolean release(String name, String id) {
        String key = "lock:" + name;
        while (true) {
            jedis.watch(key);
            if (!id.equals(jedis.get(key))) {
                jedis.unwatch();
                return false;
            }
            Transaction transaction = jedis.multi();
            transaction.del(key);
            List<Object> results = transaction.exec();
            if (results != null) {
                return true;
            }
        }
    }
}
