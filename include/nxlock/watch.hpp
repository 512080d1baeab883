// Observation of a lock's holder.
#ifndef NXLOCK_WATCH_HPP
#define NXLOCK_WATCH_HPP

#include <nxlock/callbacks.hpp>

#include <functional>
#include <memory>
#include <utility>

namespace nxlock
{

// With status::ok, `holder` is the oldest holder, or null if the lock is free. With any other
// status the holder is unknown. `holder` is valid until the function returns.
using holder_function = std::function<void(status, const nxl_party *holder)>;

// Move-only. The destructor stops the watch, and waits for a callback that is running on another
// thread. It may run in that callback, and after the client's destructor.
class [[nodiscard]] watch
{
  public:
    watch() noexcept = default;

  private:
    friend class client;
    using callback = detail::background_callback<holder_function>;

    // The deleter owns the callback, so that a move assignment stops the watch before freeing it.
    struct stopper {
        std::shared_ptr<callback> on_change;

        void operator()(nxl_watch *handle) const noexcept
        {
            nxl_watch_stop(handle);
        }
    };

    watch(nxl_client *client_handle, const char *name, std::shared_ptr<callback> on_change)
    {
        nxl_watch *handle = nullptr;
        detail::check_status(
            nxl_watch_holder(client_handle, name, notify, on_change.get(), &handle));
        handle_ = {handle, stopper{std::move(on_change)}};
    }

    static void notify(nxl_status result, const nxl_party *holder, void *user_data) noexcept
    {
        callback::invoke(user_data, "the watch callback", static_cast<status>(result), holder);
    }

    std::unique_ptr<nxl_watch, stopper> handle_;
};

} // namespace nxlock

#endif
