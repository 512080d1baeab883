// Parameter types that convert C++ durations and strings for the C calls.
#ifndef NXLOCK_PARAMETERS_HPP
#define NXLOCK_PARAMETERS_HPP

#include <nxlock/error.hpp>

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace nxlock
{

// A timeout with no limit.
inline constexpr std::chrono::milliseconds forever{NXL_FOREVER};

// Any std::chrono::duration, rounded up to milliseconds. Values beyond the range saturate, so that
// hours::max() equals `forever`.
class duration
{
  public:
    constexpr duration() noexcept = default;

    template <class Rep, class Period> constexpr duration(std::chrono::duration<Rep, Period> value)
    {
        constexpr double limit_ms = 1e15; // 31,000 years
        const double value_ms = std::chrono::duration<double, std::milli>(value).count();
        if (value_ms >= limit_ms)
            milliseconds_ = NXL_FOREVER;
        else if (value_ms > -limit_ms)
            milliseconds_ = std::chrono::ceil<std::chrono::milliseconds>(value).count();
        else if (value_ms < 0)
            milliseconds_ = -NXL_FOREVER;
        else
            throw error(status::invalid, "duration is NaN");
    }

    [[nodiscard]] constexpr std::int64_t to_ms() const noexcept
    {
        return milliseconds_;
    }

    // As in the standard library, a negative timeout means one attempt.
    [[nodiscard]] constexpr std::int64_t to_timeout_ms() const noexcept
    {
        return std::max<std::int64_t>(milliseconds_, 0);
    }

  private:
    std::int64_t milliseconds_ = 0;
};

namespace detail
{

// Rejects an embedded NUL, at which the C library would truncate `text`.
inline const char *to_c_string(const std::string &text)
{
    if (const auto index = text.find('\0'); index != std::string::npos)
        throw error(status::invalid,
                    "string argument contains a NUL byte at index " + std::to_string(index));
    return text.c_str();
}

inline const char *to_c_string_or_null(const std::string &text)
{
    return text.empty() ? nullptr : to_c_string(text);
}

template <auto destroy> struct deleter {
    void operator()(auto *object) const noexcept
    {
        destroy(object);
    }
};

template <class T, auto destroy> using unique_handle = std::unique_ptr<T, deleter<destroy>>;

} // namespace detail

// A string argument, valid for one call. Only a string_view is copied, to append the NUL.
class string_argument
{
  public:
    string_argument(const char *text) noexcept : text_(text)
    {
    }

    string_argument(const std::string &text) : text_(detail::to_c_string(text))
    {
    }

    string_argument(std::string_view text) : copy_(text), text_(detail::to_c_string(copy_))
    {
    }

    string_argument(const string_argument &) = delete;
    string_argument &operator=(const string_argument &) = delete;

    [[nodiscard]] const char *c_str() const noexcept
    {
        return text_;
    }

  private:
    std::string copy_;
    const char *text_;
};

// A braced list or a range of strings, valid for one call.
class string_list_argument
{
  public:
    string_list_argument(std::initializer_list<std::string_view> strings)
        : string_list_argument(std::views::all(strings))
    {
    }

    template <std::ranges::input_range Range>
        requires std::convertible_to<std::ranges::range_reference_t<Range>, std::string_view>
    string_list_argument(Range &&strings)
    {
        for (auto &&text : strings)
            copies_.emplace_back(std::string_view(text));
        for (const std::string &text : copies_)
            pointers_.push_back(detail::to_c_string(text));
    }

    string_list_argument(const string_list_argument &) = delete;
    string_list_argument &operator=(const string_list_argument &) = delete;

    [[nodiscard]] const char *const *data() const noexcept
    {
        return pointers_.data();
    }

    [[nodiscard]] std::size_t size() const noexcept
    {
        return pointers_.size();
    }

  private:
    std::vector<std::string> copies_;
    std::vector<const char *> pointers_;
};

} // namespace nxlock

#endif
