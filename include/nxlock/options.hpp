// Options, for designated initializers. Each member is documented with its C counterpart in
// <nxlock.h>, and zero or empty means the default. The `{}` on each member keeps
// -Wmissing-field-initializers from reporting the omitted ones.
#ifndef NXLOCK_OPTIONS_HPP
#define NXLOCK_OPTIONS_HPP

#include <nxlock/parameters.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

namespace nxlock
{

// The values of nxl_loss.
enum class loss {
    none = NXL_LOSS_NONE,
    unconfirmed = NXL_LOSS_UNCONFIRMED,
    time_up = NXL_LOSS_TIME_UP,
    gone = NXL_LOSS_GONE,
    broken = NXL_LOSS_BROKEN,
    closed = NXL_LOSS_CLOSED,
};

enum class log_level { info = NXL_LOG_INFO, notice = NXL_LOG_NOTICE, warning = NXL_LOG_WARNING };

// NOLINTBEGIN(readability-redundant-member-init)

struct options {
    duration lease{};
    duration max_hold{};
    duration min_hold{};
    duration grace{};
    duration retain{};
    std::function<void(loss)> on_lost{};
    std::string label{};
    int permits{};
    int weight{};
    bool shared{};
    bool reentrant{};
    bool no_renewal{};
    bool strict_order{};
    bool heal{};
    std::string program{};
    std::uint64_t owner{};
    std::stop_token stop_token{}; // ends the wait with cancelled_error
};

struct cached_options {
    duration stale{};
    options lock{};
};

struct fenced_options {
    duration ttl{};
    duration memory{};
};

struct break_options {
    std::string owner{};
    duration expire{};
    bool now{};
    std::string reason{};
};

struct credentials {
    std::string user{};
    std::string password{};
    duration refresh{};
};

struct client_options {
    // Also receives, as a warning, each callback exception that has no caller to propagate to.
    std::function<void(log_level, std::string_view line)> on_log{};
    bool skip_restart_pause{};
    std::function<credentials(std::size_t url_index)> get_credentials{};
    std::function<void(const nxl_event &)> on_event{};
    std::stop_token stop_token{}; // ends the constructor with cancelled_error
};

// NOLINTEND(readability-redundant-member-init)

} // namespace nxlock

#endif
