import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;

/** One contender: a thread, or one concurrent asynchronous request. It logs every iteration. */
final class ThreadSlot {
    private static final int SPIN_THRESHOLD_US = 100;

    private final int index;
    private final int holdUs;
    private final int thinkUs;
    private final int writeEvery;
    private final boolean isReader;
    private final long deadlineNs;
    private final Job job;
    private final long nameStride;
    private final List<String> nameSequence;
    private final LongStream.Builder log = LongStream.builder();
    private int iterationCount;
    private long requestedNs;
    private boolean shared;

    ThreadSlot(Job job, int index, long deadlineNs) {
        this.index = index;
        this.deadlineNs = deadlineNs;
        holdUs = job.getInt("hold_us");
        thinkUs = job.getInt("think_us");
        writeEvery = job.getInt("write_every");
        isReader = job.getInt("shared") != 0;
        this.job = job;
        nameStride = job.getInt("name_stride");
        nameSequence = job.readNameSequence(index);
    }

    Void runIterations(Client client) throws Exception {
        Client.Lock exclusive = client.createLock(getLockNames(), false);
        Client.Lock reader = client.createLock(getLockNames(), isReader);
        while (beginIteration()) {
            Client.Lock lock = nameStride != 0 || !nameSequence.isEmpty()
                    ? client.createLock(getLockNames(), shared)
                    : shared ? reader : exclusive;
            if (!finishAcquire(lock.acquire(getRemainingMs()))) {
                break;
            }
            lock.release();
            delayUs(thinkUs);
        }
        return null;
    }

    CompletableFuture<Void> runIterationsAsync(Client client) {
        var finished = new CompletableFuture<Void>();
        runNextIteration(client, finished);
        return finished;
    }

    byte[] serializeLog() {
        long[] fields = log.build().toArray();
        var bytes = ByteBuffer.allocate(fields.length * Long.BYTES).order(ByteOrder.nativeOrder());
        bytes.asLongBuffer().put(fields);
        return bytes.array();
    }

    private List<String> getLockNames() {
        return nameSequence.isEmpty()
                ? job.getLockNames(index, iterationCount * nameStride)
                : List.of(nameSequence.get(iterationCount % nameSequence.size()));
    }

    private void runNextIteration(Client client, CompletableFuture<Void> finished) {
        if (!beginIteration()) {
            finished.complete(null);
            return;
        }
        Client.AsyncLock lock = client.createAsyncLock(getLockNames().getFirst(), index);
        CompletionStage<Void> iteration = lock.acquire(getRemainingMs()).thenCompose(
                granted -> finishAcquire(granted)
                        ? lock.release()
                        : CompletableFuture.completedStage(null));
        iteration.thenRun(() -> runNextIteration(client, finished)).exceptionally(error -> {
            finished.completeExceptionally(error);
            return null;
        });
    }

    private boolean beginIteration() {
        shared = isReader && (writeEvery == 0 || (index + iterationCount) % writeEvery != 0);
        requestedNs = System.nanoTime();
        return requestedNs < deadlineNs;
    }

    private long getRemainingMs() {
        return (deadlineNs - requestedNs) / 1_000_000 + 1;
    }

    private boolean finishAcquire(boolean granted) {
        long acquiredNs = System.nanoTime();
        if (granted) {
            delayUs(holdUs);
        }
        log.add(requestedNs).add(acquiredNs).add(granted ? System.nanoTime() : 0);
        log.add(index).add(shared ? 1 : 0);
        iterationCount++;
        return granted;
    }

    private static void delayUs(int durationUs) {
        long remainingNs = durationUs * 1000L;
        long endNs = System.nanoTime() + remainingNs;
        for (; remainingNs > 0; remainingNs = endNs - System.nanoTime()) {
            if (durationUs >= SPIN_THRESHOLD_US) {
                LockSupport.parkNanos(remainingNs);
            }
        }
    }
}
