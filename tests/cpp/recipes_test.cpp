// <nxlock.hpp>: recipes and inspection.
#include <atomic>
#include <optional>
#include <vector>

#include "support.hpp"

using nxlock::once_result;
using old_value = std::optional<std::string_view>;

static std::string throw_from_loader()
{
    throw test_error();
}

static void test_once_commits_only_without_exception()
{
    fixture test;
    const auto reject_call = [] { fail_with("the work ran twice"); };
    assert_throws(test_error, test.client.once("job", 1h, [] { throw test_error(); }));
    const auto work = [&](const nxlock::lock &lock) {
        require(lock.is_held());
        require(test.contender.once("job", 1h, reject_call) == once_result::in_progress);
    };
    require(test.client.once("job", 1h, work) == once_result::ran);
    require(test.contender.once("job", 1h, reject_call) == once_result::already_done);

    constexpr std::chrono::years period{5};
    require(test.client.once_every("periodic", period, [] {}) == once_result::ran);
    require(test.client.once_every("periodic", period, reject_call) == once_result::already_done);
}

static void test_loader_exception_propagates_and_releases()
{
    fixture test;
    assert_throws(test_error, test.client.cached("page", 0s, 1h, throw_from_loader));
    require(test.is_free("page"));

    const std::string binary("a\0b", 3);
    const auto load = [&](const nxlock::lock_view &lock) { return lock.is_held() ? binary : ""; };
    require(test.client.cached("page", 0s, 1h, load).str() == binary);
    test.client.invalidate_cached("page", std::string_view());
    require(test.contender.cached("page", 0s, 1h, throw_from_loader).str() == binary);

    nxlock::client::put_cached(test.client.acquire("page", 0s), "refreshed", 1h);
    require(test.contender.cached("page", 0s, 1h, throw_from_loader).str() == "refreshed");
    test.client.invalidate_cached("page");
    assert_throws(test_error, test.client.cached("page", 0s, 1h, throw_from_loader));
}

static void test_loader_exception_returns_the_stale_value()
{
    fixture test;
    log_record log;
    nxlock::client client(test.url, log.make_options());
    const auto get_page = [&](auto loader) {
        return client.cached("page", 0s, 1h, loader, {.stale = 1h});
    };
    require(!get_page([] { return nxlock::draft("old", 1ms); }).is_stale());
    wait_until(get_page(throw_from_loader).is_stale());
    require(log.contains("the cache loader threw: test failure"));
    wait_until(test.is_free("page")); // a failed refill delays the next by a second
}

static void test_update_writes_the_returned_draft()
{
    fixture test;
    const auto append = [](old_value old) { return std::string(old.value_or("")) + "x"; };
    test.client.update("key", 0s, append);
    test.client.update("key", 0s, append);
    test.client.update("key", 0s, [](old_value) { return nxlock::draft::keep(); });
    assert_throws(test_error,
                  test.client.update("key", 0s, [](old_value) { return throw_from_loader(); }));
    assert_throws_status(invalid, test.client.update("key", 0s, [](old_value) {
        return nxlock::draft("value", -1s);
    }));
    assert_string_equal(server_query_string(test.server, "GET key"), "xx");
    test.client.update("key", 0s, [](old_value) { return nxlock::draft::erase(); });
    assert_null(server_query_string(test.server, "GET key"));
}

static void test_fenced_writes_reject_a_lower_fence()
{
    fixture test;
    require(!test.client.fenced_get("key", 1));
    test.client.fenced_set("key", 2, "new", {.ttl = 1h});
    assert_throws(nxlock::lost_error, test.client.fenced_set("key", 1, "old"));
    const auto stored = test.client.fenced_get("key", 2);
    require(stored && stored->view() == "new");
    require(server_query_integer(test.server, "PTTL key") > 0);
    test.client.fenced_delete("key", 3);
    require(!test.client.fenced_get("key", 3));
}

static void test_inspection()
{
    fixture test;
    auto lock = test.client.acquire_all({"a", "b"}, 0s);
    require(test.client.get_counters().acquired > 0);

    std::vector<std::string> names;
    test.client.list("*", [&](const nxl_state &state) { names.emplace_back(state.name); });
    test.client.list(nullptr, [&](const nxl_state &state) {
        names.emplace_back(state.name);
        return false;
    });
    require((names == std::vector<std::string>{"a", "b", "a"}));
    assert_throws(test_error, test.client.list("*", [](const nxl_state &) { throw test_error(); }));

    require(test.contender.break_lock("a", {.reason = "stuck"})->holder_count == 1);
    assert_string_equal(test.client.get_history("a")->runs[0]->reason, "stuck");
    assert_string_equal(test.client.run_doctor()->topology, "single");
}

static void test_watch_survives_exceptions_and_stops()
{
    fixture test;
    log_record log;
    nxlock::client client(test.url, log.make_options());
    std::atomic<uint64_t> holder_fence = UINT64_MAX;
    auto watch = client.watch_holder("leader", [&](nxlock::status status, const nxl_party *holder) {
        if (status == nxlock::status::ok)
            holder_fence = holder ? holder->fence : 0;
        throw test_error();
    });
    wait_until(holder_fence == 0 && log.contains("the watch callback threw: test failure"));
    auto lock = test.contender.acquire("leader", 0s);
    const uint64_t fence = lock.fence();
    wait_until(holder_fence == fence);

    std::atomic is_free = false;
    watch =
        client.watch_holder("leader", [&](auto, const nxl_party *holder) { is_free = !holder; });
    lock.release();
    wait_until(is_free);
    require(holder_fence == fence);
    assert_throws_status(invalid, client.watch_holder("leader", nullptr));
}

int main()
{
    const CMUnitTest tests[] = {
        TEST(test_once_commits_only_without_exception),
        TEST(test_loader_exception_propagates_and_releases),
        TEST(test_loader_exception_returns_the_stale_value),
        TEST(test_update_writes_the_returned_draft),
        TEST(test_fenced_writes_reject_a_lower_fence),
        TEST(test_inspection),
        TEST(test_watch_survives_exceptions_and_stops),
    };
    return run_all_tests(tests);
}
