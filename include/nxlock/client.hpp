// The client: locks, tickets, recipes and inspection.
#ifndef NXLOCK_CLIENT_HPP
#define NXLOCK_CLIENT_HPP

#include <nxlock/lock.hpp>
#include <nxlock/value.hpp>
#include <nxlock/watch.hpp>

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace nxlock
{

using state_ptr = detail::unique_handle<const nxl_state, nxl_state_free>;
using history_ptr = detail::unique_handle<const nxl_history, nxl_history_free>;
using report_ptr = detail::unique_handle<const nxl_report, nxl_report_free>;

// A connection to a deployment. Move-only and thread-safe; one serves a whole process. The
// destructor cancels every wait and releases every lock. Do not destroy it in its own callback:
// there it cannot be closed, and is leaked.
class client
{
  public:
    // Connects to $NXLOCK_URL, else $REDIS_URL.
    client() : client(nullptr)
    {
    }

    explicit client(const string_argument &url, const client_options &options = {})
        : client(options, std::bind_front(nxl_client_open_with, url.c_str()))
    {
    }

    // Redlock over 3 to 15 independent servers, with one URL for each.
    [[nodiscard]] static client open_quorum(const string_list_argument &urls,
                                            const client_options &options = {})
    {
        return {options, std::bind_front(nxl_client_open_quorum, urls.data(), urls.size())};
    }

    // ---- Locks ----

    // Waits at most `timeout`, in order of arrival, and then throws busy_error.
    lock acquire(const string_argument &name, duration timeout, const options &options = {})
    {
        return require_lock(options,
                            bind_handle(nxl_acquire, name.c_str(), timeout.to_timeout_ms()));
    }

    // The same; a stop request ends the wait with cancelled_error.
    lock acquire(const string_argument &name, duration timeout,
                 std::same_as<std::stop_token> auto stop_token, options options = {})
    {
        options.stop_token = std::move(stop_token);
        return acquire(name, timeout, options);
    }

    // Returns nullopt if the lock is busy. Every other failure, such as an outage, is thrown.
    [[nodiscard]] std::optional<lock> try_acquire(const string_argument &name,
                                                  const options &options = {})
    {
        return try_acquire(name, duration(), options);
    }

    [[nodiscard]] std::optional<lock> try_acquire(const string_argument &name, duration timeout,
                                                  const options &options = {})
    {
        return try_lock(options, bind_handle(nxl_acquire, name.c_str(), timeout.to_timeout_ms()));
    }

    // Acquires all of `names` or none, as one lock.
    lock acquire_all(const string_list_argument &names, duration timeout,
                     const options &options = {})
    {
        return require_lock(options, bind_handle(nxl_acquire_all, names.data(), names.size(),
                                                 timeout.to_timeout_ms()));
    }

    [[nodiscard]] std::optional<lock> try_acquire_all(const string_list_argument &names,
                                                      duration timeout = {},
                                                      const options &options = {})
    {
        return try_lock(options, bind_handle(nxl_acquire_all, names.data(), names.size(),
                                             timeout.to_timeout_ms()));
    }

    // ---- Tickets ----

    [[nodiscard]] ticket acquire_ticket(const string_argument &name, duration timeout,
                                        duration lease, const options &options = {})
    {
        const detail::native_options converted(options, get_callbacks());
        // Allocated before the acquire, so that std::bad_alloc cannot discard a granted id.
        ticket result{name.c_str() ? name.c_str() : "", std::string(NXL_ID_SIZE, '\0')};
        detail::check_status(nxl_ticket_acquire(native_handle(), name.c_str(),
                                                timeout.to_timeout_ms(), lease.to_ms(),
                                                &converted.native, result.id.data()));
        result.id.resize(result.id.find('\0'));
        return result;
    }

    void extend_ticket(const ticket &held, duration lease)
    {
        detail::check_status(bind_ticket(nxl_ticket_extend, held)(lease.to_ms()));
    }

    void release_ticket(const ticket &held)
    {
        detail::check_status(bind_ticket(nxl_ticket_release, held)());
    }

    // Renews the ticket while the returned lock exists. Releasing that leaves the ticket held.
    lock hold_ticket(const ticket &held, const options &options = {})
    {
        return require_lock(options, bind_ticket(nxl_ticket_hold, held));
    }

    // ---- Recipes ----

    // Runs work() or work(const lock &), unless it is running elsewhere or succeeded within
    // `window`. If it throws, nothing is committed, and the next caller runs it.
    template <class Work>
    once_result once(const string_argument &name, duration window, Work &&work,
                     const options &options = {})
    {
        return run_once(options, bind_handle(nxl_once_begin, name.c_str(), window.to_ms()), work);
    }

    // The same, once in each `period` of the server's clock.
    template <class Work>
    once_result once_every(const string_argument &name, duration period, Work &&work,
                           const options &options = {})
    {
        return run_once(options, bind_handle(nxl_once_begin_tick, name.c_str(), period.to_ms()),
                        work);
    }

    // Returns the cached value. On a miss, one caller across all hosts runs loader() or
    // loader(const lock_view &), which returns a draft, and the others wait at most `timeout`.
    // The loader's exception propagates, unless there is a stale value to return: then it is
    // logged.
    template <class Loader>
    [[nodiscard]] value cached(const string_argument &name, duration timeout, duration ttl,
                               Loader &&loader, const cached_options &options = {})
    {
        detail::scoped_callback callback([&](nxl_draft *native, const nxl_lock *handle) {
            const lock_view view(handle);
            const draft loaded = detail::invoke_with_optional_argument(loader, view);
            loaded.write_to(native);
            return true;
        });
        // A copy, since another thread may destroy the client while this call waits.
        const callbacks_ptr callbacks = get_callbacks();
        const detail::native_options converted(options.lock, callbacks);
        nxl_cached_options native = NXL_CACHED_OPTIONS_INIT;
        native.stale_ms = options.stale.to_ms();
        native.lock = &converted.native;
        const nxl_value *handle = nullptr;
        const nxl_status result =
            nxl_cached(native_handle(), name.c_str(), timeout.to_timeout_ms(), ttl.to_ms(), &native,
                       callback.template invoke<nxl_draft *, const nxl_lock *>, &callback, &handle);
        if (result != NXL_OK) {
            callback.rethrow_exception();
            detail::throw_error(result);
        }
        callbacks->log_exception("the cache loader", callback.exception);
        return value(handle);
    }

    // Refreshes the cached value whose name `held` holds exclusively, and releases `held`.
    static void put_cached(lock held, std::string_view data, duration ttl, duration stale = {})
    {
        nxl_cached_options native = NXL_CACHED_OPTIONS_INIT;
        native.stale_ms = stale.to_ms();
        held.consume_handle([&](nxl_lock *handle) {
            return nxl_cached_put(handle, get_bytes(data), data.size(), ttl.to_ms(), &native);
        });
    }

    // Drops the cached value; with `expected`, only if it has those bytes.
    void invalidate_cached(const string_argument &name,
                           std::optional<std::string_view> expected = std::nullopt)
    {
        detail::check_status(nxl_cached_invalidate(native_handle(), name.c_str(),
                                                   expected ? get_bytes(*expected) : nullptr,
                                                   expected ? expected->size() : 0));
    }

    // Writes the draft that change(std::optional<std::string_view> old) returns, if `key` still has
    // the value `old`; otherwise calls it again. If it throws, nothing is written.
    template <std::invocable<std::optional<std::string_view>> Change>
    void update(const string_argument &key, duration timeout, Change &&change,
                const std::stop_token &stop_token = {})
    {
        detail::scoped_callback callback([&](const nxl_value *old, nxl_draft *native) {
            const draft replacement = std::invoke(
                change, old ? std::optional(std::string_view(old->data, old->size)) : std::nullopt);
            replacement.write_to(native);
            return true;
        });
        const detail::native_options converted({.stop_token = stop_token}, nullptr);
        const nxl_status result = nxl_update_with(
            native_handle(), key.c_str(), timeout.to_timeout_ms(), &converted.native,
            callback.template invoke<const nxl_value *, nxl_draft *>, &callback);
        callback.rethrow_exception();
        detail::check_status(result);
    }

    // The three throw lost_error if a higher fence has used `key`.
    void fenced_set(const string_argument &key, std::uint64_t fence, std::string_view data,
                    const fenced_options &options = {})
    {
        const nxl_fenced_options native = to_native(options);
        detail::check_status(nxl_fenced_set(native_handle(), key.c_str(), fence, get_bytes(data),
                                            data.size(), &native));
    }

    void fenced_delete(const string_argument &key, std::uint64_t fence,
                       const fenced_options &options = {})
    {
        const nxl_fenced_options native = to_native(options);
        detail::check_status(nxl_fenced_delete(native_handle(), key.c_str(), fence, &native));
    }

    [[nodiscard]] std::optional<value> fenced_get(const string_argument &key, std::uint64_t fence,
                                                  const fenced_options &options = {})
    {
        const nxl_fenced_options native = to_native(options);
        const nxl_value *handle = nullptr;
        detail::check_status(nxl_fenced_get(native_handle(), key.c_str(), fence, &native, &handle));
        return handle ? std::optional(value(handle)) : std::nullopt;
    }

    // ---- Inspection: the results are the C structs ----

    [[nodiscard]] state_ptr inspect(const string_argument &name)
    {
        return get_result<state_ptr>(bind_handle(nxl_inspect, name.c_str()));
    }

    // Calls visit(const nxl_state &) for each held lock that matches the glob `pattern` (nullptr:
    // all locks). If `visit` returns bool, false ends the listing.
    template <std::invocable<const nxl_state &> Visit>
    void list(const string_argument &pattern, Visit &&visit)
    {
        detail::scoped_callback callback([&](const nxl_state *state) {
            if constexpr (std::same_as<decltype(std::invoke(visit, *state)), bool>) {
                return std::invoke(visit, *state);
            } else {
                std::invoke(visit, *state);
                return true;
            }
        });
        const nxl_status result = nxl_list(native_handle(), pattern.c_str(),
                                           callback.template invoke<const nxl_state *>, &callback);
        callback.rethrow_exception();
        if (result != NXL_ABORTED)
            detail::check_status(result);
    }

    // Calls `on_change` on the callback thread with the current holder, and after each change.
    watch watch_holder(const string_argument &name, holder_function on_change)
    {
        if (!on_change)
            throw error(status::invalid, "watch_holder: parameter \"on_change\" is empty");
        return {native_handle(), name.c_str(),
                std::make_shared<watch::callback>(std::move(on_change), get_callbacks())};
    }

    // Revokes the holds on `name`, and returns the holders that it acted on.
    state_ptr break_lock(const string_argument &name, const break_options &options = {})
    {
        nxl_break_options native = NXL_BREAK_OPTIONS_INIT;
        native.owner = detail::to_c_string_or_null(options.owner);
        native.expire_ms = options.expire.to_ms();
        native.now = options.now;
        native.reason = detail::to_c_string_or_null(options.reason);
        return get_result<state_ptr>(bind_handle(nxl_break, name.c_str(), &native));
    }

    [[nodiscard]] history_ptr get_history(const string_argument &name)
    {
        return get_result<history_ptr>(bind_handle(nxl_history_get, name.c_str()));
    }

    [[nodiscard]] report_ptr run_doctor()
    {
        return get_result<report_ptr>(bind_handle(nxl_doctor));
    }

    // ---- The client ----

    [[nodiscard]] nxl_counters get_counters() const noexcept
    {
        nxl_counters counters = NXL_COUNTERS_INIT;
        nxl_client_counters(native_handle(), &counters);
        return counters;
    }

    // Ends every wait, now and later, with cancelled_error. Safe in a signal handler.
    void interrupt() noexcept
    {
        nxl_client_interrupt(native_handle());
    }

    // Waits for the retries of unconfirmed releases and commits.
    void await_releases(duration timeout)
    {
        detail::check_status(nxl_client_await_releases(native_handle(), timeout.to_timeout_ms()));
    }

    [[nodiscard]] nxl_client *native_handle() const noexcept
    {
        return handle_.get();
    }

  private:
    using callbacks_ptr = std::shared_ptr<detail::client_callbacks>;

    struct closer {
        std::unique_ptr<callbacks_ptr> callbacks;

        void operator()(nxl_client *handle) noexcept
        {
            // A client that stays open keeps calling its callbacks, so they are leaked with it.
            if (nxl_client_try_close(handle) != NXL_OK)
                std::ignore = callbacks.release();
        }
    };

    template <class Open> client(const client_options &options, Open open)
    {
        auto &callbacks = handle_.get_deleter().callbacks;
        callbacks =
            std::make_unique<callbacks_ptr>(std::make_shared<detail::client_callbacks>(options));
        const detail::cancellation cancellation(options.stop_token);
        nxl_client_options native = (*callbacks)->make_native_options();
        native.cancel_token = cancellation.get();
        nxl_client *handle = nullptr;
        const nxl_status result = open(&native, &handle);
        if (result == NXL_ABORTED)
            (*callbacks)->rethrow_credentials_exception();
        detail::check_status(result);
        handle_.reset(handle);
    }

    const callbacks_ptr &get_callbacks() const
    {
        if (!handle_)
            throw error(status::invalid, "the client is empty: it was moved from");
        return *handle_.get_deleter().callbacks;
    }

    // Returns the C call `function` with the client handle and `arguments` bound.
    template <class Function, class... Arguments>
    auto bind_handle(Function function, Arguments... arguments) const
        -> decltype(std::bind_front(function, std::declval<nxl_client *>(), arguments...))
    {
        return std::bind_front(function, native_handle(), arguments...);
    }

    template <class Function>
    auto bind_ticket(Function function, const ticket &held) const
        -> decltype(bind_handle(function, held.name.c_str(), held.id.c_str()))
    {
        return bind_handle(function, detail::to_c_string(held.name), detail::to_c_string(held.id));
    }

    // `call` takes the last two parameters of nxl_acquire(). The lock is empty unless NXL_OK.
    template <class Call>
    std::pair<nxl_status, lock> call_acquire(const options &options, Call call)
    {
        detail::native_options converted(options, get_callbacks());
        nxl_lock *handle = nullptr;
        const nxl_status result = call(&converted.native, &handle);
        return {result, lock(handle, std::move(converted.on_lost))};
    }

    template <class Call> lock require_lock(const options &options, Call call)
    {
        auto [result, acquired] = call_acquire(options, call);
        detail::check_status(result);
        return std::move(acquired);
    }

    template <class Call> std::optional<lock> try_lock(const options &options, Call call)
    {
        auto [result, acquired] = call_acquire(options, call);
        if (result == NXL_BUSY)
            return std::nullopt;
        detail::check_status(result);
        return std::move(acquired);
    }

    template <class Call, class Work>
    once_result run_once(const options &options, Call call, Work &work)
    {
        auto [result, acquired] = call_acquire(options, call);
        if (result == NXL_BUSY)
            return once_result::in_progress;
        if (result == NXL_DONE)
            return once_result::already_done;
        detail::check_status(result);
        static_assert(
            std::is_void_v<decltype(detail::invoke_with_optional_argument(work, acquired))>,
            "`work` must return void: it reports a failure by throwing");
        detail::invoke_with_optional_argument(work, acquired);
        acquired.consume_handle(nxl_once_commit);
        return once_result::ran;
    }

    template <class Pointer, class Call> static Pointer get_result(Call call)
    {
        typename Pointer::pointer result = nullptr;
        detail::check_status(call(&result));
        return Pointer(result);
    }

    // An empty string_view may have a null data(), which to the C calls means no value.
    static const char *get_bytes(std::string_view data) noexcept
    {
        return data.empty() ? "" : data.data();
    }

    static nxl_fenced_options to_native(const fenced_options &options) noexcept
    {
        nxl_fenced_options native = NXL_FENCED_OPTIONS_INIT;
        native.ttl_ms = options.ttl.to_ms();
        native.memory_ms = options.memory.to_ms();
        return native;
    }

    std::unique_ptr<nxl_client, closer> handle_;
};

} // namespace nxlock

#endif
