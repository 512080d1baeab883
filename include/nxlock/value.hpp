// The values that recipes read and write.
#ifndef NXLOCK_VALUE_HPP
#define NXLOCK_VALUE_HPP

#include <nxlock/parameters.hpp>

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace nxlock
{

// Owns bytes that were read from the server. Move-only; it may outlive its client.
class value
{
  public:
    explicit value(const nxl_value *handle) noexcept : handle_(handle)
    {
    }

    [[nodiscard]] std::string_view view() const & noexcept
    {
        return handle_ ? std::string_view(handle_->data, handle_->size) : std::string_view();
    }

    // The view of a temporary would dangle; use str().
    std::string_view view() const && = delete;

    [[nodiscard]] std::string str() const
    {
        return std::string(view());
    }

    // Whether it is a cached value that is past its TTL.
    [[nodiscard]] bool is_stale() const noexcept
    {
        return handle_ && handle_->stale;
    }

  private:
    detail::unique_handle<const nxl_value, nxl_value_free> handle_;
};

// What a loader or an update function returns. Strings convert to it.
class draft
{
  public:
    template <class Text>
        requires std::convertible_to<Text, std::string_view>
    draft(Text &&data, std::optional<duration> ttl = std::nullopt)
        : action_(action::set), data_(std::forward<Text>(data)), ttl_(ttl)
    {
    }

    // For update(): deletes the key.
    [[nodiscard]] static draft erase()
    {
        return draft(action::erase);
    }

    // For update(): writes nothing.
    [[nodiscard]] static draft keep()
    {
        return draft(action::keep);
    }

  private:
    friend class client;
    enum class action { set, erase, keep };

    explicit draft(action selected) : action_(selected)
    {
    }

    void write_to(nxl_draft *native) const
    {
        if (action_ == action::erase)
            nxl_draft_delete(native);
        else if (action_ == action::set)
            detail::check_status(nxl_draft_set(native, data_.data(), data_.size()));
        if (ttl_)
            detail::check_status(nxl_draft_set_ttl(native, ttl_->to_ms()));
    }

    action action_;
    std::string data_;
    std::optional<duration> ttl_;
};

enum class once_result {
    ran,          // by this call
    in_progress,  // another caller is running it
    already_done, // within the window or the period
};

} // namespace nxlock

#endif
