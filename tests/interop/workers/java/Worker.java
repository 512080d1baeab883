import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/** Redisson, or the Jedis recipe. ../../harness.py documents the protocol. */
final class Worker {
    interface Locks {
        boolean acquire(String kind, String name, long waitMs, long leaseMs) throws Exception;

        /** "release" is followed by a name and an id, or by nothing for the most recent hold. */
        boolean release(String[] command);
    }

    static void main(String[] arguments) throws Exception {
        String url = arguments[0];
        Locks locks = arguments[1].equals("jedis")
                ? new JedisRecipe(url)
                : new RedissonLocks(url, arguments[1], Long.parseLong(arguments[2]));
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            System.out.println(executeCommand(locks, line.split(" ")));
        }
        System.exit(0);
    }

    private static String executeCommand(Locks locks, String[] words) {
        try {
            if (words[0].equals("release")) {
                return locks.release(words) ? "ok" : "lost";
            }
            long waitMs = Long.parseLong(words[3]);
            return locks.acquire(words[1], words[2], waitMs, Long.parseLong(words[4])) ? "ok" : "busy";
        } catch (Exception failure) {
            return "error " + failure.toString().replace('\n', ' ');
        }
    }
}
