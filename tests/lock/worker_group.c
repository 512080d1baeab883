#include "worker_group.h"

#include <stdio.h>

worker_group *worker_group_create(const char *url)
{
    worker_group *group = allocate_shared(sizeof *group);
    snprintf(group->url, sizeof group->url, "%s", url);
    return group;
}

static lock_worker *create_worker(worker_group *group, const nxl_options *options)
{
    lock_worker *worker = allocate_shared(sizeof *worker);
    worker->group_offset = (char *)group - (char *)worker;
    worker->options = options ? *options : (nxl_options)NXL_OPTIONS_INIT;
    if (worker->options.label)
        snprintf(worker->label, sizeof worker->label, "%s", worker->options.label);
    return worker;
}

static worker_group *get_group(lock_worker *worker)
{
    return (worker_group *)((char *)worker + worker->group_offset);
}

static void run_holder(void *argument)
{
    lock_worker *worker = argument;
    worker_group *group = get_group(worker);
    worker->options.label = worker->label;
    thread_slot *slot = checker_allocate_slot(&group->checker);
    nxl_lock *lock = acquire_lock(client_open(group->url), "job", &worker->options);
    checker_enter(&group->checker, slot, lock, nxl_fence(lock), &worker->options);
    worker->entry_number = slot->entry_number;
    worker->hold_count = 1;
    wait_until(worker->should_release);
    checker_leave(slot);
    assert_ok(nxl_release(lock));
}

lock_worker *worker_group_spawn_holder(worker_group *group, const nxl_options *options)
{
    lock_worker *worker = create_worker(group, options);
    worker->process = worker_start(run_holder, worker);
    return worker;
}

lock_worker *worker_group_start_holder(worker_group *group, const nxl_options *options)
{
    lock_worker *worker = worker_group_spawn_holder(group, options);
    wait_until(worker->hold_count == 1);
    return worker;
}

lock_worker *worker_group_enqueue_waiter(worker_group *group, const nxl_options *options,
                                         test_server *server, int expected_waiter_count)
{
    lock_worker *worker = worker_group_spawn_holder(group, options);
    wait_until(server_count_waiters(server, "job") == expected_waiter_count);
    return worker;
}

void worker_release_and_join(lock_worker *holder)
{
    holder->should_release = true;
    worker_join(holder->process);
}

typedef struct thread_context {
    lock_worker *worker;
    nxl_client *client;
} thread_context;

static void *run_contender_thread(void *argument)
{
    const thread_context *context = argument;
    lock_worker *worker = context->worker;
    worker_group *group = get_group(worker);
    thread_slot *slot = checker_allocate_slot(&group->checker);
    for (; !group->should_stop; worker->hold_count++)
        checker_hold_lock(&group->checker, slot, context->client, "job", &worker->options,
                          worker->hold_us);
    return nullptr;
}

static void run_contender(void *argument)
{
    lock_worker *worker = argument;
    worker->options.label = worker->label;
    thread_context context = {worker, nullptr};
    /* Retried, because the test may close the connection during the handshake. */
    wait_until(nxl_client_open(get_group(worker)->url, &context.client) != NXL_UNAVAILABLE);
    defer_client_close(context.client);
    run_on_threads(worker->thread_count, run_contender_thread, &context);
}

lock_worker *worker_group_start_contender(worker_group *group, const nxl_options *options,
                                          int thread_count, int hold_us)
{
    lock_worker *worker = create_worker(group, options);
    worker->thread_count = thread_count;
    worker->hold_us = hold_us;
    worker->process = worker_start(run_contender, worker);
    return worker;
}

void worker_group_run(worker_group *group, lock_worker **contenders, size_t count, int hold_count)
{
    for (size_t i = 0; i < count; i++) {
        int target_count = contenders[i]->hold_count + hold_count;
        wait_until(contenders[i]->hold_count >= target_count ||
                   !process_is_running(contenders[i]->process));
    }
    group->should_stop = true;
    for (size_t i = 0; i < count; i++)
        worker_join(contenders[i]->process);
    assert_int_equal(group->checker.violation_count, 0);
}
