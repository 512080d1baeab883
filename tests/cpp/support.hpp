// The C test support, for C++ tests. Include it last: it defines macros such as wait_until.
#ifndef TEST_CPP_SUPPORT_HPP
#define TEST_CPP_SUPPORT_HPP

#include <nxlock.hpp>

#include <chrono>
#include <exception>
#include <stdatomic.h>
#include <stdexcept>
#include <string>

extern "C" {
#include "support/server.h"
}

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds TEST_TIMEOUT{TEST_TIMEOUT_MS};

// An exception of the caller's own.
struct test_error : std::runtime_error {
    test_error() : std::runtime_error("test failure")
    {
    }
};

// Fails the test if `function` throws.
template <test_function function> void run_cpp_test(void **)
{
    const char *message = nullptr;
    try {
        function();
        return;
    } catch (const std::exception &error) {
        message = format_string("%s", error.what());
    }
    fail_with("unexpected exception: %s", message);
}

#undef TEST
#define TEST(function)                                                                             \
    CMUnitTest                                                                                     \
    {                                                                                              \
        #function, run_cpp_test<function>, nullptr, tear_down_test, nullptr                        \
    }

// Evaluates to the exception of type `Error` that the expression throws, or fails the test.
#define assert_throws(Error, ...)                                                                  \
    catch_exception<Error>([&] { (void)(__VA_ARGS__); }, __FILE__, __LINE__)
template <class Error> Error catch_exception(auto function, const char *file, int line)
{
    try {
        function();
    } catch (const Error &error) {
        return error;
    }
    fail_at(file, line, "no exception was thrown");
}

#define assert_throws_status(expected, ...)                                                        \
    require(assert_throws(nxlock::error, __VA_ARGS__).status() == nxlock::status::expected)

// A server, a client, and a second client that contends with it.
struct fixture {
    test_server *server = server_start();
    const char *url = server_get_url(server, "");
    nxlock::client client{url};
    nxlock::client contender{url};

    bool is_free(const char *name)
    {
        return contender.try_acquire(name).has_value();
    }
};

// Collects the lines of on_log.
class log_record
{
  public:
    nxlock::client_options make_options()
    {
        return {.on_log = [this](nxlock::log_level, std::string_view line) {
            const std::scoped_lock guard(mutex_);
            text_.append(line);
        }};
    }

    bool contains(std::string_view substring)
    {
        const std::scoped_lock guard(mutex_);
        return text_.contains(substring);
    }

  private:
    std::mutex mutex_;
    std::string text_;
};

#endif
