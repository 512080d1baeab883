// The adapter for <nxlock.hpp>. It does what the C adapter does for one name, and runs in the C
// worker's loop, so that the two differ only by the C++ layer. An exception terminates it.
#include <nxlock.hpp>

#include <chrono>
#include <deque>
#include <optional>
#include <span>

extern "C" {
#include "workers/c/thread_slot.h"
}

namespace
{

struct alignas(64) slot_state { // on its own cache line
    std::optional<nxlock::lock> lock;
};

struct adapter_state {
    nxlock::client client;
    std::deque<slot_state> slot_states;
};

void open_client(thread_slot *slots)
{
    auto *state = new adapter_state{nxlock::client(slots->job->url), {}};
    for (thread_slot &slot : std::span(slots, slots->job->concurrency)) {
        slot.client = state;
        slot.handle = &state->slot_states.emplace_back();
    }
}

void close_client(thread_slot *slots)
{
    delete static_cast<adapter_state *>(slots->client);
}

bool acquire_lock(thread_slot *slot)
{
    using std::chrono::milliseconds;
    auto &lock = static_cast<slot_state *>(slot->handle)->lock;
    lock = static_cast<adapter_state *>(slot->client)
               ->client.try_acquire(slot->names[0], milliseconds(job_get_remaining_ms(slot->job)),
                                    {.lease = milliseconds(slot->job->lease_ms),
                                     .permits = static_cast<int>(slot->job->permits),
                                     .shared = slot->iteration.shared != 0});
    return lock.has_value();
}

void release_lock(thread_slot *slot)
{
    if (auto &lock = static_cast<slot_state *>(slot->handle)->lock)
        lock->release();
}

} // namespace

const lock_adapter lock_nxlock_cpp = {"nxlock-cpp", open_client,  close_client,
                                      acquire_lock, release_lock, nullptr};
