// A named lock as a standard mutex type.
#ifndef NXLOCK_MUTEX_HPP
#define NXLOCK_MUTEX_HPP

#include <nxlock/client.hpp>

#include <algorithm>
#include <chrono>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

namespace nxlock
{

// Meets the SharedTimedLockable and TimedLockable requirements, and any number of threads may use
// one object. The try_ members return false only if the lock is busy, and throw every other
// failure. A hold can be lost before unlock(), which cannot report that; see get_lock().
class mutex
{
  public:
    // `client` must not be moved or destroyed while this object is in use. No I/O.
    mutex(nxlock::client &client, std::string name, const nxlock::options &options = {})
        : client_(client), name_(std::move(name)), exclusive_options_(options),
          shared_options_(options)
    {
        if (options.shared)
            throw error(status::invalid,
                        "a mutex does not accept options.shared; use lock_shared()");
        shared_options_.shared = true;
    }

    void lock()
    {
        add_hold(client_.acquire(name_, forever, exclusive_options_), false);
    }

    [[nodiscard]] bool try_lock()
    {
        return try_lock_for({});
    }

    [[nodiscard]] bool try_lock_for(duration timeout)
    {
        return add_hold(client_.try_acquire(name_, timeout, exclusive_options_), false);
    }

    template <class Clock, class Duration>
    [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Duration> deadline)
    {
        return try_lock_for(get_timeout(deadline));
    }

    void unlock() noexcept
    {
        remove_hold(false);
    }

    void lock_shared()
    {
        add_hold(client_.acquire(name_, forever, shared_options_), true);
    }

    [[nodiscard]] bool try_lock_shared()
    {
        return try_lock_shared_for({});
    }

    [[nodiscard]] bool try_lock_shared_for(duration timeout)
    {
        return add_hold(client_.try_acquire(name_, timeout, shared_options_), true);
    }

    template <class Clock, class Duration>
    [[nodiscard]] bool try_lock_shared_until(std::chrono::time_point<Clock, Duration> deadline)
    {
        return try_lock_shared_for(get_timeout(deadline));
    }

    void unlock_shared() noexcept
    {
        remove_hold(true);
    }

    // The calling thread's latest hold, for its fence and state. Valid until its unlock.
    [[nodiscard]] const nxlock::lock &get_lock() const
    {
        const std::scoped_lock guard(holds_mutex_);
        const auto found = std::ranges::find(holds_, std::this_thread::get_id(), &hold::thread_id);
        if (found == holds_.end())
            throw error(status::invalid, "the calling thread has not locked this mutex");
        return found->lock;
    }

  private:
    struct hold {
        std::thread::id thread_id;
        bool is_shared;
        nxlock::lock lock;
    };

    // Floating point, since the difference overflows for time_point::min() and max().
    template <class Clock, class Duration>
    static duration get_timeout(std::chrono::time_point<Clock, Duration> deadline)
    {
        using seconds = std::chrono::duration<long double>;
        return seconds(deadline.time_since_epoch()) - seconds(Clock::now().time_since_epoch());
    }

    bool add_hold(std::optional<nxlock::lock> acquired, bool is_shared)
    {
        if (!acquired)
            return false;
        const std::scoped_lock guard(holds_mutex_);
        holds_.emplace_front(std::this_thread::get_id(), is_shared, std::move(*acquired));
        return true;
    }

    void remove_hold(bool is_shared) noexcept
    {
        std::list<hold>
            removed; // destroyed after `guard`, so the round trip blocks no other thread
        const std::scoped_lock guard(holds_mutex_);
        const auto found = std::ranges::find_if(holds_, [&](const hold &entry) {
            return entry.thread_id == std::this_thread::get_id() && entry.is_shared == is_shared;
        });
        if (found != holds_.end())
            removed.splice(removed.end(), holds_, found);
    }

    nxlock::client &client_;
    std::string name_;
    nxlock::options exclusive_options_;
    nxlock::options shared_options_;
    mutable std::mutex holds_mutex_;
    // Newest first. Even exclusive holds are per thread: after a loss, another thread can lock
    // before the previous holder unlocks.
    std::list<hold> holds_;
};

} // namespace nxlock

#endif
