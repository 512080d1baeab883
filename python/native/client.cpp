// Opening and closing a client, and its callbacks.
#include "client.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace nxlock_python
{
namespace
{

// While this thread opens a client: where get_credentials() stores a KeyboardInterrupt or
// SystemExit.
thread_local std::exception_ptr *open_error = nullptr;

void on_log(nxl_log_level level, const char *line, void *)
{
    run_callback([&] { get_hook("write_log")(int(level), decode_text(line)); });
}

void on_event(const nxl_event *event, void *user_data)
{
    run_callback([&] {
        get_hook("deliver_event")(decode_id(user_data), int(event->type),
                                  nxl_status_name(event->status), int(event->loss),
                                  decode_text(event->name), event->wait_us, event->hold_us);
    });
}

bool get_credentials(nxl_credentials *credentials, size_t url_index, void *user_data)
{
    bool is_set = false;
    run_callback([&] {
        nb::object fields = nb::none();
        try {
            fields = get_hook("get_credentials")(decode_id(user_data), url_index);
        } catch (const nb::python_error &) {
            if (!open_error)
                throw;
            *open_error = std::current_exception();
        }
        if (fields.is_none())
            return;
        optional_text user{nb::object{fields[0]}, "user"};
        std::string password = encode_text(nb::object{fields[1]}, "password");
        auto refresh_ms = nb::cast<int64_t>(fields[2]);
        call_status{nxl_credentials_set(credentials, user.get(), password.c_str(), refresh_ms)}
            .check();
        is_set = true;
    });
    return is_set;
}

// `urls` is None, a str, or a tuple for a quorum.
client *open_client(nb::handle urls, uintptr_t client_id, bool has_events, bool has_credentials,
                    const cancel_token &token)
{
    bool is_quorum = nb::isinstance<nb::tuple>(urls);
    text_array texts{urls.is_none() ? nb::object{nb::tuple{}} : nb::borrow(urls), "url"};
    const char *first_url = texts.size() ? texts.data()[0] : nullptr;

    nxl_client_options options = NXL_CLIENT_OPTIONS_INIT;
    options.user_data = encode_id(client_id);
    options.on_log = on_log;
    options.on_event = has_events ? on_event : nullptr;
    options.get_credentials = has_credentials ? get_credentials : nullptr;
    options.cancel_token = token.get();
    nxl_client *handle = nullptr;
    std::exception_ptr credentials_error;
    auto open = [&] {
        auto *outer_error = std::exchange(open_error, &credentials_error);
        nxl_status status =
            is_quorum ? nxl_client_open_quorum(texts.data(), texts.size(), &options, &handle)
                      : nxl_client_open_with(first_url, &options, &handle);
        open_error = outer_error;
        return status;
    };
    try {
        call_status status = run_interruptibly(token, open, run_signal_handlers);
        if (credentials_error)
            std::rethrow_exception(credentials_error);
        status.check();
        return new client{handle};
    } catch (...) {
        nb::gil_scoped_release unlocked;
        nxl_client_close(handle);
        throw;
    }
}

nb::tuple get_counters(client &self)
{
    nxl_counters totals = NXL_COUNTERS_INIT;
    nxl_client_counters(self.get(), &totals);
    return nb::make_tuple(totals.acquired, totals.busy, totals.lost, totals.renewals_failed,
                          totals.reconnects, double(totals.waited_us) / 1e6, totals.unavailable,
                          totals.events_dropped);
}

// Waits in steps, between which signal handlers run.
void await_releases(client &self, int64_t wait_ms)
{
    constexpr int64_t MAX_STEP_MS = 50;
    for (;;) {
        int64_t step_ms = std::min(wait_ms, MAX_STEP_MS);
        wait_ms -= step_ms;
        call_status status = self.run(
            [&](nxl_client *handle) { return nxl_client_await_releases(handle, step_ms); });
        if (status.status != NXL_UNAVAILABLE || wait_ms == 0)
            return status.check();
        run_signal_handlers();
    }
}

} // namespace

nxl_client *client::get() const
{
    if (!handle_)
        call_status{NXL_CANCELLED, "the client is closed"}.raise();
    return handle_;
}

void client::close()
{
    if (!handle_ || pid_ != getpid())
        return;
    if (callback_depth)
        call_status{NXL_INVALID, "close() waits for callbacks, so it cannot be called from one"}
            .raise();
    nxl_client *handle = std::exchange(handle_, nullptr);
    nb::gil_scoped_release unlocked;
    if (call_count_)
        nxl_client_interrupt(handle);
    while (call_count_)
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    nxl_client_close(handle);
}

client::~client()
{
    if (!handle_ || pid_ != getpid())
        return;
    // The garbage collector may run inside a callback, for which closing would wait.
    if (callback_depth) {
        try {
            std::thread{nxl_client_close, handle_}.detach();
        } catch (const std::system_error &) {
            nxl_client_interrupt(handle_);
        }
        return;
    }
    nb::gil_scoped_release unlocked;
    nxl_client_close(handle_);
}

void bind_client(nb::module_ &module)
{
    using namespace nb::literals;
    nb::class_<cancel_token>(module, "CancelToken")
        .def(nb::init<>())
        .def("cancel", &cancel_token::cancel);
    nb::class_<client>(module, "Connection")
        .def("close", &client::close)
        .def("get_counters", get_counters)
        .def("await_releases", await_releases)
        .def("get_fd", [](client &self) { return nxl_client_fd(self.get()); });
    module.def("open_connection", open_client, "urls"_a.none(), "client_id"_a, "has_events"_a,
               "has_credentials"_a, "token"_a);
    module.def("set_main_thread", [](unsigned long thread_id) { main_thread_id = thread_id; });
}

} // namespace nxlock_python
