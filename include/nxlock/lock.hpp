// Handles of a held lock.
#ifndef NXLOCK_LOCK_HPP
#define NXLOCK_LOCK_HPP

#include <nxlock/callbacks.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

namespace nxlock
{

// Observes a lock without owning it. No member does I/O.
class lock_view
{
  public:
    explicit lock_view(const nxl_lock *handle) noexcept : handle_(handle)
    {
    }

    // The fencing token. For a multi-lock, that of the first name given.
    [[nodiscard]] std::uint64_t fence() const noexcept
    {
        return nxl_fence(handle_);
    }

    // The fencing token of one name of a multi-lock; 0 if `name` is not among them.
    [[nodiscard]] std::uint64_t fence(const string_argument &name) const noexcept
    {
        return nxl_fence_of(handle_, name.c_str());
    }

    // Once false, always false.
    [[nodiscard]] bool is_held() const noexcept
    {
        return nxl_is_held(handle_);
    }

    // How long the hold stays valid if no further renewal succeeds.
    [[nodiscard]] std::chrono::milliseconds remaining() const noexcept
    {
        return std::chrono::milliseconds(nxl_remaining_ms(handle_));
    }

    [[nodiscard]] std::size_t reentry_count() const noexcept
    {
        return nxl_reentry_count(handle_);
    }

    [[nodiscard]] nxlock::loss loss() const noexcept
    {
        return handle_ ? static_cast<nxlock::loss>(nxl_lock_loss(handle_)) : loss::closed;
    }

    // Throws lost_error, with the cause, unless is_held().
    void check_held() const
    {
        if (!handle_)
            throw lost_error("the lock is empty: it was released or moved from");
        if (!is_held() && loss() != loss::none)
            detail::throw_error(NXL_LOST);
    }

  protected:
    const nxl_lock *handle_;
};

// Owns a hold, and releases it in the destructor. It may outlive its client, and is then not held.
// A default-constructed, moved-from or released lock is empty: it is not held, and its fence is 0.
class [[nodiscard]] lock : public lock_view
{
  public:
    lock() noexcept : lock_view(nullptr)
    {
    }

    lock(lock &&other) noexcept
        : lock_view(std::exchange(other.handle_, nullptr)), on_lost_(std::move(other.on_lost_))
    {
    }

    lock &operator=(lock &&other) noexcept
    {
        lock previous(std::move(other));
        std::swap(handle_, previous.handle_);
        std::swap(on_lost_, previous.on_lost_);
        return *this;
    }

    // Ignores the result; release() reports it.
    ~lock()
    {
        if (handle_)
            nxl_release(native_handle());
    }

    // Leaves the lock empty, even if it throws. lost_error: the hold had ended before the call.
    // unavailable_error: the release is unconfirmed, and the client keeps trying.
    void release()
    {
        consume_handle(nxl_release);
    }

    // The same, without waiting for the server's reply.
    void release_nowait()
    {
        consume_handle(nxl_release_nowait);
    }

    // Turns an exclusive hold into a shared one with no gap.
    void downgrade()
    {
        detail::check_status(nxl_downgrade(native_handle()));
    }

    // Makes a fixed lease (no_renewal) last at least `lease` from now.
    void extend(duration lease)
    {
        detail::check_status(nxl_extend(native_handle(), lease.to_ms()));
    }

    void set_label(const string_argument &label)
    {
        detail::check_status(nxl_set_label(native_handle(), label.c_str()));
    }

    // Makes a hold that ended with loss::unconfirmed valid again, as nxl_recover() does. Returns
    // false while the server is unavailable; lost_error means that it cannot be recovered.
    [[nodiscard]] bool try_recover()
    {
        nxl_lock *recovered = nullptr;
        const nxl_status result = nxl_recover(native_handle(), &recovered);
        if (result == NXL_UNAVAILABLE)
            return false;
        detail::check_status(result);
        handle_ = recovered;
        return true;
    }

    // For C calls that do not free the handle.
    [[nodiscard]] nxl_lock *native_handle() const noexcept
    {
        return const_cast<nxl_lock *>(handle_);
    }

  private:
    friend class client;

    lock(nxl_lock *handle, std::shared_ptr<detail::loss_callback> on_lost) noexcept
        : lock_view(handle), on_lost_(std::move(on_lost))
    {
    }

    // Passes the handle to `function`, a C call that frees it. handle_ is cleared afterwards, since
    // the call waits for a running on_lost, which may be reading this object.
    template <class Function> void consume_handle(Function function)
    {
        const nxl_status result = function(native_handle());
        handle_ = nullptr;
        const auto on_lost = std::move(on_lost_);
        detail::check_status(result);
    }

    std::shared_ptr<detail::loss_callback> on_lost_;
};

// An exclusive lock that is held by an id, with no renewal. Destroying this object does not release
// it, and any process that has both strings can extend or release it.
struct ticket {
    std::string name;
    std::string id;

    [[nodiscard]] std::uint64_t fence() const noexcept
    {
        return nxl_ticket_fence(id.c_str());
    }
};

} // namespace nxlock

#endif
