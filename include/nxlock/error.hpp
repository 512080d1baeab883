// Statuses and exceptions.
#ifndef NXLOCK_ERROR_HPP
#define NXLOCK_ERROR_HPP

#include <nxlock.h>

#include <chrono>
#include <stdexcept>
#include <string>

namespace nxlock
{

// The values of nxl_status.
enum class status {
    ok = NXL_OK,
    busy = NXL_BUSY,
    lost = NXL_LOST,
    unavailable = NXL_UNAVAILABLE,
    denied = NXL_DENIED,
    invalid = NXL_INVALID,
    cancelled = NXL_CANCELLED,
    conflict = NXL_CONFLICT,
    no_resources = NXL_NO_RESOURCES,
    done = NXL_DONE,
    aborted = NXL_ABORTED,
    unknown = NXL_UNKNOWN,
};

// The base of every nxlock exception. what() is the text of nxl_last_error().
class error : public std::runtime_error
{
  public:
    error(nxlock::status code, const std::string &message)
        : std::runtime_error(message), status_(code)
    {
    }

    [[nodiscard]] nxlock::status status() const noexcept
    {
        return status_;
    }

  private:
    nxlock::status status_;
};

class busy_error : public error
{
  public:
    busy_error(const std::string &message, std::chrono::milliseconds remaining)
        : error(status::busy, message), remaining_(remaining)
    {
    }

    // The other hold's remaining lease, or nxlock::forever.
    [[nodiscard]] std::chrono::milliseconds remaining() const noexcept
    {
        return remaining_;
    }

  private:
    std::chrono::milliseconds remaining_;
};

class lost_error : public error
{
  public:
    explicit lost_error(const std::string &message) : error(status::lost, message)
    {
    }
};

class unavailable_error : public error
{
  public:
    explicit unavailable_error(const std::string &message) : error(status::unavailable, message)
    {
    }
};

class cancelled_error : public error
{
  public:
    explicit cancelled_error(const std::string &message) : error(status::cancelled, message)
    {
    }
};

namespace detail
{

// `result` must be from this thread's last failed C call, whose message is thread-local.
[[noreturn]] inline void throw_error(nxl_status result)
{
    switch (static_cast<status>(result)) {
    case status::busy:
        throw busy_error(nxl_last_error(), std::chrono::milliseconds(nxl_last_busy_ms()));
    case status::lost:
        throw lost_error(nxl_last_error());
    case status::unavailable:
        throw unavailable_error(nxl_last_error());
    case status::cancelled:
        throw cancelled_error(nxl_last_error());
    default:
        throw error(static_cast<status>(result), nxl_last_error());
    }
}

inline void check_status(nxl_status result)
{
    if (result != NXL_OK) [[unlikely]]
        throw_error(result);
}

} // namespace detail
} // namespace nxlock

#endif
