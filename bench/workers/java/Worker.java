import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** The benchmark's Java worker. bench/README.md documents the protocol. */
final class Worker {
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();

    private Worker() {}

    private static long getCompilationTimeMs() {
        return ManagementFactory.getCompilationMXBean().getTotalCompilationTime();
    }

    private static void runJob(Job job, BufferedReader input) throws Exception {
        boolean isCurator = job.getString("lock").equals("curator");
        Client client = isCurator ? new Curator(job) : new Redisson(job);
        System.out.println("ready");
        long deadlineNs = Long.parseLong(input.readLine());
        long initialJitMs = getCompilationTimeMs();

        List<ThreadSlot> slots = new ArrayList<>();
        List<Future<Void>> futures = new ArrayList<>();
        for (int i = 0; i < job.getInt("concurrency"); i++) {
            var slot = new ThreadSlot(job, job.getInt("first_slot") + i, deadlineNs);
            slots.add(slot);
            futures.add(job.getString("mode").equals("async")
                    ? slot.runIterationsAsync(client)
                    : THREADS.submit(() -> slot.runIterations(client)));
        }
        for (Future<Void> future : futures) {
            future.get();
        }
        long jitMs = getCompilationTimeMs() - initialJitMs;
        client.close();

        try (var logFile = new FileOutputStream(job.getString("log_path"))) {
            for (ThreadSlot slot : slots) {
                logFile.write(slot.serializeLog());
            }
        }
        System.out.println("done jit_ms=" + jitMs);
    }

    static void main() {
        var input = new BufferedReader(new InputStreamReader(System.in));
        try {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                runJob(Job.parse(line), input);
            }
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
        System.exit(0); // The peers' threads would keep the JVM alive.
    }
}
