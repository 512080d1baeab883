// Releases the GIL during a blocking call.
#pragma once

#include "support.hpp"

#include <atomic>
#include <chrono>
#include <thread>

namespace nxlock_python
{

// A lock handoff wakes a thread just when another has the GIL for the few microseconds between two
// of its calls. CPython would put the first back to sleep, which doubles the context switches per
// handoff. So a thread that returns from a call yields briefly while another is between two calls.
class gil_release
{
  public:
    gil_release() : thread_state_{PyEval_SaveThread()}
    {
        expected_release_time.store({}, std::memory_order_relaxed);
    }
    gil_release(const gil_release &) = delete;
    ~gil_release()
    {
        for (;;) {
            auto release_time = expected_release_time.load(std::memory_order_relaxed);
            auto now = clock::now();
            if (now < release_time)
                std::this_thread::yield();
            else if (expected_release_time.compare_exchange_strong(release_time,
                                                                   now + MAX_YIELD_TIME))
                break;
        }
        PyEval_RestoreThread(thread_state_);
    }

  private:
    using clock = std::chrono::steady_clock;
    static constexpr std::chrono::microseconds MAX_YIELD_TIME{30};
    // Only a hint: the GIL itself provides the exclusion.
    static inline std::atomic<clock::time_point> expected_release_time;

    PyThreadState *thread_state_;
};

template <class Call> call_status run_without_gil(Call call)
{
    gil_release unlocked;
    return call_status{call()};
}

} // namespace nxlock_python
