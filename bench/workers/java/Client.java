import java.util.List;
import java.util.concurrent.CompletionStage;

/** A connection of one lock library, open for one job. */
interface Client {
    /** A blocking lock on one slot's names. */
    interface Lock {
        boolean acquire(long waitMs) throws Exception;

        void release() throws Exception;
    }

    /** A non-blocking lock on one name. */
    interface AsyncLock {
        CompletionStage<Boolean> acquire(long waitMs);

        CompletionStage<Void> release();
    }

    Lock createLock(List<String> names, boolean shared);

    default AsyncLock createAsyncLock(String name, int slotIndex) {
        throw new UnsupportedOperationException("this peer has no asynchronous API");
    }

    void close();
}
