// Internal: adapts C++ callbacks and stop tokens to C. No exception propagates into a C frame.
#ifndef NXLOCK_CALLBACKS_HPP
#define NXLOCK_CALLBACKS_HPP

#include <nxlock/options.hpp>

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

namespace nxlock::detail
{

// Returns the exception that `function` throws, or null.
template <class Function> std::exception_ptr capture_exception(Function &&function) noexcept
{
    try {
        std::forward<Function>(function)();
        return nullptr;
    } catch (...) {
        return std::current_exception();
    }
}

inline std::string describe_exception(const std::exception_ptr &exception)
{
    try {
        std::rethrow_exception(exception);
    } catch (const std::exception &caught) {
        return caught.what();
    } catch (...) {
        return "an exception that is not a std::exception";
    }
}

// A cancel token that follows a std::stop_token. Allocates nothing if no stop is possible.
class cancellation
{
  public:
    explicit cancellation(const std::stop_token &stop_token)
    {
        if (!stop_token.stop_possible())
            return;
        nxl_cancel_token *token = nullptr;
        check_status(nxl_cancel_token_create(&token));
        token_.reset(token);
        callback_.emplace(stop_token, canceller{token});
    }

    [[nodiscard]] nxl_cancel_token *get() const noexcept
    {
        return token_.get();
    }

  private:
    struct canceller {
        nxl_cancel_token *token;

        void operator()() const noexcept
        {
            nxl_cancel_token_cancel(token);
        }
    };

    unique_handle<nxl_cancel_token, nxl_cancel_token_destroy> token_;
    // Destroyed before token_; its destructor waits for a concurrent request_stop().
    std::optional<std::stop_callback<canceller>> callback_;
};

// The user_data of nxl_client_options.
class client_callbacks
{
  public:
    explicit client_callbacks(client_options options) : options_(std::move(options))
    {
    }

    [[nodiscard]] nxl_client_options make_native_options() noexcept
    {
        nxl_client_options native = NXL_CLIENT_OPTIONS_INIT;
        native.user_data = this;
        native.skip_restart_pause = options_.skip_restart_pause;
        native.on_log = options_.on_log ? on_log : nullptr;
        native.on_event = options_.on_event ? on_event : nullptr;
        native.get_credentials = options_.get_credentials ? get_credentials : nullptr;
        return native;
    }

    void log_exception(const char *callback_name, const std::exception_ptr &exception) noexcept
    {
        if (!exception || !options_.on_log)
            return;
        capture_exception([&] {
            const std::string line =
                std::string(callback_name) + " threw: " + describe_exception(exception);
            on_log(NXL_LOG_WARNING, line.c_str(), this);
        });
    }

    // Only after a failed open, when get_credentials cannot be running.
    void rethrow_credentials_exception() const
    {
        if (credentials_exception_)
            std::rethrow_exception(credentials_exception_);
    }

  private:
    // An exception from on_log itself is discarded.
    static void on_log(nxl_log_level level, const char *line, void *user_data) noexcept
    {
        auto &self = *static_cast<client_callbacks *>(user_data);
        capture_exception([&] {
            const std::scoped_lock guard(self.log_mutex_);
            self.options_.on_log(static_cast<log_level>(level), line);
        });
    }

    static void on_event(const nxl_event *event, void *user_data) noexcept
    {
        auto &self = *static_cast<client_callbacks *>(user_data);
        self.log_exception("on_event", capture_exception([&] { self.options_.on_event(*event); }));
    }

    static bool get_credentials(nxl_credentials *native, std::size_t url_index,
                                void *user_data) noexcept
    {
        auto &self = *static_cast<client_callbacks *>(user_data);
        const std::exception_ptr exception = capture_exception([&] {
            const credentials result = self.options_.get_credentials(url_index);
            check_status(nxl_credentials_set(native, to_c_string_or_null(result.user),
                                             to_c_string(result.password), result.refresh.to_ms()));
        });
        if (!exception)
            return true;
        self.log_exception("get_credentials", exception);
        const std::scoped_lock guard(self.log_mutex_);
        self.credentials_exception_ = exception;
        return false;
    }

    client_options options_;
    // Serializes on_log, which log_exception() calls from other threads than the callback thread.
    std::recursive_mutex log_mutex_;
    std::exception_ptr credentials_exception_;
};

// A callback that runs on the client's callback thread. Its exception is logged. The handle that it
// belongs to keeps it until the C call that frees the handle has returned.
template <class Function>
class background_callback : public std::enable_shared_from_this<background_callback<Function>>
{
  public:
    background_callback(Function function, std::shared_ptr<client_callbacks> client)
        : function_(std::move(function)), client_(std::move(client))
    {
    }

    static void invoke(void *user_data, const char *callback_name, auto... arguments) noexcept
    {
        // function_ may destroy the handle, which holds the only other reference.
        const auto self = static_cast<background_callback *>(user_data)->weak_from_this().lock();
        self->client_->log_exception(callback_name,
                                     capture_exception([&] { self->function_(arguments...); }));
    }

  private:
    Function function_;
    std::shared_ptr<client_callbacks> client_;
};

using loss_callback = background_callback<std::function<void(loss)>>;

// The nxl_options of one call. It points into `source`.
class native_options
{
  public:
    native_options(const options &source, const std::shared_ptr<client_callbacks> &client)
        : cancellation_(source.stop_token)
    {
        native.lease_ms = source.lease.to_ms();
        native.max_hold_ms = source.max_hold.to_ms();
        native.min_hold_ms = source.min_hold.to_ms();
        native.grace_ms = source.grace.to_ms();
        native.retain_ms = source.retain.to_ms();
        native.label = to_c_string_or_null(source.label);
        native.permits = source.permits;
        native.weight = source.weight;
        native.shared = source.shared;
        native.reentrant = source.reentrant;
        native.no_renewal = source.no_renewal;
        native.strict_order = source.strict_order;
        native.heal = source.heal;
        native.program = to_c_string_or_null(source.program);
        native.owner = source.owner;
        native.cancel_token = cancellation_.get();
        if (source.on_lost) {
            on_lost = std::make_shared<loss_callback>(source.on_lost, client);
            native.on_lost = notify_loss;
            native.user_data = on_lost.get();
        }
    }

    nxl_options native = NXL_OPTIONS_INIT;
    std::shared_ptr<loss_callback> on_lost;

  private:
    static void notify_loss(nxl_lock *handle, void *user_data) noexcept
    {
        loss_callback::invoke(user_data, "on_lost", static_cast<loss>(nxl_lock_loss(handle)));
    }

    cancellation cancellation_;
};

// A callback that the C library runs on the calling thread. Its exception aborts the C call.
template <class Function> class scoped_callback
{
  public:
    explicit scoped_callback(Function function) : function_(std::move(function))
    {
    }

    // The C callback. Its last parameter is user_data; `Parameters` are the others.
    template <class... Parameters>
    static bool invoke(Parameters... arguments, void *user_data) noexcept
    {
        auto &self = *static_cast<scoped_callback *>(user_data);
        bool should_continue = false;
        self.exception = capture_exception([&] { should_continue = self.function_(arguments...); });
        return should_continue;
    }

    void rethrow_exception() const
    {
        if (exception)
            std::rethrow_exception(exception);
    }

    std::exception_ptr exception;

  private:
    Function function_;
};

// Calls function(argument), or function() if it has no such parameter.
template <class Function, class Argument>
decltype(auto) invoke_with_optional_argument(Function &function, const Argument &argument)
{
    if constexpr (std::invocable<Function &, const Argument &>)
        return std::invoke(function, argument);
    else
        return std::invoke(function);
}

} // namespace nxlock::detail

#endif
