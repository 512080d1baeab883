#include "thread_slot.h"

#include "support.h"
#include "workloads.h"

#include <inttypes.h>
#include <nxlock.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

constexpr int SPIN_THRESHOLD_US = 100;
constexpr int INITIAL_LOG_CAPACITY = 1024;

static const struct lock_adapter *find_adapter(const char *name)
{
    const struct lock_adapter *const adapters[] = {&lock_nxlock,
                                                   &lock_nxlock_nowait,
                                                   &lock_nxlock_per_thread,
                                                   &lock_hiredis,
                                                   &lock_textbook,
                                                   &lock_ping,
                                                   &lock_nxlock_hit,
                                                   &lock_nxlock_duplicate,
                                                   &lock_get,
                                                   &lock_set_nx,
                                                   &lock_delex,
#ifdef NXL_RETAINED_LABEL_MAX
                                                   &lock_nxlock_retained,
#endif
#ifdef BENCH_WITH_CPP
                                                   &lock_nxlock_cpp,
#endif
                                                   nullptr};
    for (size_t i = 0; adapters[i]; i++)
        if (strcmp(adapters[i]->name, name) == 0)
            return adapters[i];
    errx(2, "unknown lock '%s'", name);
}

/* Spins below SPIN_THRESHOLD_US, where a sleep would overshoot, and otherwise sleeps. */
static void delay_us(int64_t duration_us)
{
    if (duration_us >= SPIN_THRESHOLD_US) {
        sleep_ns(duration_us * NS_PER_US);
    } else if (duration_us) {
        for (int64_t end_ns = get_time_ns() + duration_us * NS_PER_US; get_time_ns() < end_ns;)
            continue;
    }
}

void slot_release_nothing([[maybe_unused]] struct thread_slot *slot)
{
}

bool slot_begin_iteration(struct thread_slot *slot)
{
    const struct job *job = slot->job;
    struct iteration *iteration = &slot->iteration;
    bool is_write =
        job->write_every &&
        (iteration->slot_index + (int64_t)slot->iteration_count) % job->write_every == 0;
    iteration->shared = job->shared && !is_write;
    for (int64_t i = 0; job->name_stride && i < job->names_per_lock; i++)
        job_set_name_number(job, slot->names[i],
                            (iteration->slot_index * job->names_per_lock + i) % job->name_count +
                                (int64_t)slot->iteration_count * job->name_stride);
    if (slot->name_sequence)
        job_set_name_number(
            job, slot->names[0],
            slot->name_sequence[slot->iteration_count % slot->name_sequence_length]);
    iteration->requested_ns = get_time_ns();
    return iteration->requested_ns < job->deadline_ns;
}

bool slot_finish_acquire(struct thread_slot *slot, bool granted)
{
    slot->iteration.acquired_ns = get_time_ns();
    if (granted)
        delay_us(slot->job->hold_us);
    slot->iteration.released_ns = granted ? get_time_ns() : 0;

    if (slot->iteration_count == slot->log_capacity) {
        slot->log_capacity = slot->log_capacity ? 2 * slot->log_capacity : INITIAL_LOG_CAPACITY;
        slot->log = reallocarray(slot->log, slot->log_capacity, sizeof *slot->log);
        if (!slot->log)
            err(1, "reallocarray");
    }
    slot->log[slot->iteration_count++] = slot->iteration;
    return granted;
}

static void *run_iterations(void *argument)
{
    struct thread_slot *slot = argument;
    while (slot_begin_iteration(slot) && slot_finish_acquire(slot, slot->adapter->acquire(slot))) {
        slot->adapter->release(slot);
        delay_us(slot->job->think_us);
    }
    return nullptr;
}

static void run_threads(struct thread_slot *slots)
{
    size_t thread_count = (size_t)slots->job->concurrency;
    pthread_t *threads = allocate_or_exit(thread_count, sizeof *threads);
    for (size_t i = 0; i < thread_count; i++)
        if (pthread_create(&threads[i], nullptr, run_iterations, &slots[i]) != 0)
            errx(1, "cannot start thread %zu", i);
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(threads[i], nullptr);
    free(threads);
}

static void read_name_sequence(struct thread_slot *slot)
{
    char *path = nullptr;
    char *text = nullptr;
    size_t capacity = 0;
    if (asprintf(&path, "%s%" PRId64, slot->job->name_sequence_prefix, slot->iteration.slot_index) <
        0)
        err(1, "asprintf");
    FILE *file = fopen(path, "r");
    if (!file || getline(&text, &capacity, file) < 0 || fclose(file) != 0)
        err(1, "%s", path);
    slot->name_sequence = allocate_or_exit(capacity, sizeof *slot->name_sequence);
    for (char *remainder = text; remainder && slot->name_sequence_length < capacity;)
        slot->name_sequence[slot->name_sequence_length++] = parse_number(strsep(&remainder, " "));
    free(text);
    free(path);
}

static struct thread_slot *create_slots(const struct job *job, const struct lock_adapter *adapter)
{
    struct thread_slot *slots = allocate_or_exit((size_t)job->concurrency, sizeof *slots);
    for (int64_t i = 0; i < job->concurrency; i++) {
        int64_t slot_index = job->first_slot + i;
        char **names = (char **)allocate_or_exit((size_t)job->names_per_lock, sizeof *names);
        for (int64_t j = 0; j < job->names_per_lock; j++)
            names[j] = job_format_name(job, slot_index * job->names_per_lock + j);
        slots[i] = (struct thread_slot){
            .job = job, .adapter = adapter, .names = names, .iteration.slot_index = slot_index};
        if (*job->name_sequence_prefix)
            read_name_sequence(&slots[i]);
    }
    return slots;
}

static void free_slots(struct thread_slot *slots, int64_t slot_count, int64_t names_per_lock)
{
    for (int64_t i = 0; i < slot_count; i++) {
        for (int64_t j = 0; j < names_per_lock; j++)
            free(slots[i].names[j]);
        free((void *)slots[i].names);
        free(slots[i].name_sequence);
        free(slots[i].log);
    }
    free(slots);
}

/* Returns the number of records written. */
static size_t write_logs(const char *path, const struct thread_slot *slots, int64_t slot_count)
{
    FILE *file = fopen(path, "wb");
    size_t iteration_count = 0;
    for (int64_t i = 0; file && i < slot_count; i++)
        if (slots[i].iteration_count)
            iteration_count +=
                fwrite(slots[i].log, sizeof *slots[i].log, slots[i].iteration_count, file);
    if (!file || ferror(file) || fclose(file) != 0)
        err(1, "%s", path);
    return iteration_count;
}

void run_lock_loop(struct job *job, await_start_fn await_start)
{
    const struct lock_adapter *adapter = find_adapter(job->lock);
    void (*run)(struct thread_slot *) =
        strcmp(job->mode, "threads") == 0 ? run_threads : adapter->run_async;
    if (!run)
        errx(2, "lock '%s' does not support mode '%s'", adapter->name, job->mode);

    const int64_t slot_count = job->concurrency;
    const int64_t names_per_lock = job->names_per_lock;
    struct thread_slot *slots = create_slots(job, adapter);
    adapter->open(slots);
    await_start(job);
    int64_t started_ns = get_time_ns();
    run(slots);
    double seconds = (double)(get_time_ns() - started_ns) / NS_PER_S;
    adapter->close(slots);
    printf("done iterations_per_s=%.0f\n",
           (double)write_logs(job->log_path, slots, slot_count) / seconds);
    free_slots(slots, slot_count, names_per_lock);
}
