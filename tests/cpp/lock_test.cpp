// <nxlock.hpp>: clients, locks, tickets and the mutex.
#include <atomic>
#include <cmath>
#include <future>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "support.hpp"

static_assert(std::movable<nxlock::lock> && !std::copyable<nxlock::lock>);
static_assert(std::movable<nxlock::client> && !std::copyable<nxlock::client>);
static_assert(std::is_nothrow_move_assignable_v<nxlock::lock>);
static_assert(!std::convertible_to<int, nxlock::duration>);
static_assert(nxlock::duration(1ns).to_ms() == 1 && nxlock::duration(1.5s).to_ms() == 1500);
static_assert(nxlock::duration(std::chrono::hours::max()).to_ms() == NXL_FOREVER);
static_assert(nxlock::duration(nxlock::forever).to_ms() == NXL_FOREVER);
static_assert(nxlock::duration(std::chrono::hours::min()).to_timeout_ms() == 0);

static void test_destructor_releases_on_exception()
{
    fixture test;
    assert_throws(test_error, [&] {
        auto lock = test.client.acquire("job", 2s);
        require(lock.is_held() && lock.remaining() > 0ms && !test.is_free("job"));
        throw test_error();
    }());
    require(test.is_free("job"));
}

static void test_retained_lock_is_released_on_request()
{
    fixture test;
    test.client.acquire("job", 2s, {.retain = 1min}).release();
    nxlock::client other_client(test.url);
    require(!other_client.try_acquire("job"));
    other_client.acquire("job", 5s).release();
}

static void test_move_transfers_the_hold()
{
    fixture test;
    auto first = test.client.acquire("first", 0s);
    auto second = test.client.acquire("second", 0s);
    const uint64_t fence = second.fence();
    first = std::move(second);
    require(test.is_free("first") && !test.is_free("second") && first.fence() == fence);

    first.release();
    require(!first.is_held() && first.fence() == 0 && first.remaining() == 0ms);
    assert_throws(nxlock::lost_error, first.check_held());
    assert_throws_status(invalid, first.downgrade());
    first.release();

    first = test.client.acquire("first", 0s);
    test.client = nxlock::client(test.url);
    require(first.loss() == nxlock::loss::closed && test.is_free("first"));
}

static void test_failures_carry_their_status()
{
    fixture test;
    auto lock = test.client.acquire("job", 0s);
    const auto busy = assert_throws(nxlock::busy_error, test.contender.acquire("job", -1s));
    require(busy.status() == nxlock::status::busy && busy.remaining() > 0ms);
    assert_contains(busy.what(), "job");

    assert_throws_status(invalid, test.client.try_acquire(std::string_view("a\0b", 3)));
    assert_throws_status(invalid, test.client.try_acquire_all({std::string_view("a\0b", 3)}));
    assert_throws_status(invalid, test.client.try_acquire("a", {.lease = -1s}));
    assert_throws_status(invalid, test.client.acquire("a", 1.0s * std::nan("")));
    assert_throws_status(invalid, nxlock::client("http://127.0.0.1"));
    assert_throws_status(invalid, nxlock::client::open_quorum({test.url}));

    server_kill(test.server);
    assert_throws(nxlock::unavailable_error, test.contender.try_acquire("other"));
}

static void test_stop_token_ends_only_its_wait()
{
    fixture test;
    auto lock = test.contender.acquire("job", 0s);
    std::stop_source source;
    auto waiter = std::async(std::launch::async, [&] {
        return test.client.acquire("job", nxlock::forever, source.get_token());
    });
    wait_until(server_count_waiters(test.server, "job") == 1);
    source.request_stop();
    assert_throws(nxlock::cancelled_error, waiter.get());
    wait_until(server_count_waiters(test.server, "job") == 0);

    assert_throws(nxlock::cancelled_error, test.client.acquire("job", 1h, source.get_token()));
    require(test.client.try_acquire("other"));
}

static void test_each_lock_kind()
{
    fixture test;
    auto writer = test.client.acquire("shared", 0s);
    require(!test.contender.try_acquire("shared", {.shared = true}));
    writer.downgrade();
    require(test.contender.try_acquire("shared", {.shared = true}));
    require(!test.is_free("shared"));

    auto permits = test.client.acquire("pool", 0s, {.permits = 3, .weight = 2});
    require(!test.contender.try_acquire("pool", {.permits = 3, .weight = 2}));
    require(test.contender.try_acquire("pool", {.permits = 3}));

    auto outer = test.client.acquire("nested", 0s, {.reentrant = true, .owner = 7});
    auto inner = test.client.acquire("nested", 0s, {.reentrant = true, .owner = 7});
    require(inner.reentry_count() == 2 && inner.fence() == outer.fence());
    require(!test.client.try_acquire("nested", {.reentrant = true, .owner = 8}));

    auto both = test.client.acquire_all({"a", "b"}, 0s);
    require(both.fence("b") > 0 && both.fence("c") == 0);
    require(!test.contender.try_acquire_all(std::vector<std::string>{"b", "c"}));

    auto fixed = test.client.acquire("fixed", 0s, {.lease = 1min, .no_renewal = true});
    fixed.extend(1h);
    require(test.client.inspect("fixed")->holders[0]->left_ms > 60000);
    fixed.set_label("primary");
    assert_string_equal(test.client.inspect("fixed")->holders[0]->label, "primary");
}

static void test_ticket_passes_between_clients()
{
    fixture test;
    const nxlock::ticket ticket = test.client.acquire_ticket("job", 0s, 1min);
    test.contender.extend_ticket(ticket, 2min);
    require(test.contender.hold_ticket(ticket).fence() == ticket.fence());
    require(!test.is_free("job"));
    test.contender.release_ticket(ticket);
    assert_throws(nxlock::lost_error, test.client.release_ticket(ticket));
}

static void test_on_lost_exception_is_logged()
{
    fixture test;
    log_record log;
    nxlock::client client(test.url, log.make_options());
    std::atomic reason = nxlock::loss::none;
    const auto on_lost = [&](nxlock::loss loss) {
        reason = loss;
        throw test_error();
    };
    auto lock = client.acquire("job", 0s, {.max_hold = 500ms, .on_lost = on_lost});
    wait_until(log.contains("on_lost threw: test failure"));
    require(reason == nxlock::loss::time_up);
    assert_throws(nxlock::lost_error, lock.check_held());
    assert_throws(nxlock::lost_error, lock.release());
}

static void test_lock_recovers_after_an_outage()
{
    test_server *server = server_start();
    nxlock::client client(server_get_url(server, "restart_wait=600ms&timeout=200ms"));
    auto lock = client.acquire("job", TEST_TIMEOUT, {.lease = 1min});
    const uint64_t fence = lock.fence();
    process_suspend(server->process);
    wait_until(lock.loss() == nxlock::loss::unconfirmed);
    require(!lock.try_recover());
    process_resume(server->process);
    wait_until(lock.try_recover());
    require(lock.fence() == fence);
    lock.release();
}

static void test_on_lost_may_destroy_its_lock()
{
    fixture test;
    nxlock::lock lock;
    std::atomic is_assigned = false;
    std::atomic use_count = 0L;
    auto captured = std::make_shared<int>();
    const std::weak_ptr<int> observer = captured;
    lock = test.client.acquire(
        "job", 0s, {.max_hold = 500ms, .on_lost = [&, captured = std::move(captured)](auto) {
                        is_assigned.wait(false);
                        lock = {};
                        use_count = observer.use_count();
                    }});
    is_assigned = true;
    is_assigned.notify_one();
    wait_until(use_count == 1 && observer.expired());
}

static void test_client_callback_exceptions()
{
    fixture test;
    log_record log;
    nxlock::client_options options = log.make_options();
    options.on_event = [](const nxl_event &) { throw test_error(); };
    nxlock::client client(test.url, options);
    require(client.try_acquire("job"));
    wait_until(log.contains("on_event threw: test failure"));

    options.get_credentials = [](size_t) -> nxlock::credentials { throw test_error(); };
    assert_throws(test_error, nxlock::client(test.url, options));
    server_execute(test.server, "CONFIG SET requirepass secret");
    options.get_credentials = [](size_t) { return nxlock::credentials{.password = "secret"}; };
    require(nxlock::client(test.url, options).try_acquire("other"));
}

static void test_mutex_works_with_standard_guards()
{
    fixture test;
    nxlock::mutex first(test.client, "first");
    nxlock::mutex second(test.client, "second");
    nxlock::mutex remote(test.contender, "first");
    {
        const std::scoped_lock guard(first, second);
        require(first.get_lock().fence() > 0 && !test.is_free("second"));
        require(!std::unique_lock(remote, 10ms) && !std::shared_lock(remote, std::try_to_lock));
        require(!remote.try_lock_until(std::chrono::steady_clock::time_point::min()));
    }
    assert_throws_status(invalid, first.get_lock());
    {
        const std::shared_lock guard(first);
        require(std::shared_lock(remote, std::chrono::system_clock::now() + 1s));
        require(!remote.try_lock());
    }
    require(std::unique_lock(remote, std::chrono::steady_clock::time_point::max()));
    assert_throws_status(invalid, nxlock::mutex(test.client, "job", {.shared = true}));
}

static void test_mutex_excludes_threads()
{
    fixture test;
    nxlock::mutex mutex(test.client, "job");
    std::vector<uint64_t> fences;
    const auto append_fences = [&] {
        for (int i = 0; i < 50; i++) {
            const std::unique_lock guard(mutex);
            fences.push_back(mutex.get_lock().fence());
        }
    };
    {
        const std::jthread first(append_fences), second(append_fences), third(append_fences);
    }
    require(fences.size() == 150);
    require(std::ranges::adjacent_find(fences, std::greater_equal()) == fences.end());
}

static void test_unlock_after_loss_keeps_the_next_hold()
{
    fixture test;
    nxlock::mutex mutex(test.client, "job", {.lease = 2s});
    mutex.lock();
    test.contender.break_lock("job", {.now = true});
    std::promise<void> unlocked;
    std::atomic is_locked = false;
    auto successor = std::async(std::launch::async, [&] {
        const std::unique_lock guard(mutex);
        is_locked = true;
        unlocked.get_future().wait_for(TEST_TIMEOUT);
        return mutex.get_lock().is_held();
    });
    wait_until(is_locked && !mutex.get_lock().is_held());
    mutex.unlock();
    unlocked.set_value();
    require(successor.get());
}

int main()
{
    const CMUnitTest tests[] = {
        TEST(test_destructor_releases_on_exception),
        TEST(test_retained_lock_is_released_on_request),
        TEST(test_move_transfers_the_hold),
        TEST(test_failures_carry_their_status),
        TEST(test_stop_token_ends_only_its_wait),
        TEST(test_each_lock_kind),
        TEST(test_ticket_passes_between_clients),
        TEST(test_on_lost_exception_is_logged),
        TEST(test_lock_recovers_after_an_outage),
        TEST(test_on_lost_may_destroy_its_lock),
        TEST(test_client_callback_exceptions),
        TEST(test_mutex_works_with_standard_guards),
        TEST(test_mutex_excludes_threads),
        TEST(test_unlock_after_loss_keeps_the_next_hold),
    };
    return run_all_tests(tests);
}
