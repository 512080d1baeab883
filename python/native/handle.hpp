// The owner of an nxl_lock.
#pragma once

#include "support.hpp"

namespace nxlock_python
{

// The pointer stays valid after a release, which other threads may make at any time.
struct lock_handle {
    nxl_lock *lock;
    bool is_released = false;

    explicit lock_handle(nxl_lock *acquired) : lock{acquired}
    {
        if (call_status status{nxl_lock_ref(lock)}; status.status != NXL_OK) {
            nxl_release_async(lock, nullptr, nullptr);
            status.raise();
        }
    }
    lock_handle(const lock_handle &) = delete;
    ~lock_handle()
    {
        discard();
        nxl_lock_unref(lock);
    }

    // Returns the lock for a call that releases it.
    nxl_lock *take()
    {
        if (std::exchange(is_released, true))
            call_status{NXL_INVALID, "the lock has already been released"}.raise();
        return lock;
    }

    // Releases without blocking. Unlike nxl_release_nowait(), this does not wait for on_lost.
    void discard()
    {
        if (!std::exchange(is_released, true))
            nxl_release_async(lock, nullptr, nullptr);
    }
};

} // namespace nxlock_python
