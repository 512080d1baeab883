// Runs a call that has a blocking and an asynchronous form. Each takes `future` first: with None it
// blocks and returns its result; otherwise it returns a Request, and completes the future later.
#pragma once

#include "client.hpp"
#include "handle.hpp"

namespace nxlock_python
{

// The output parameters of a call, of which at most one is set.
struct call_output {
    nxl_lock *lock = nullptr;
    const nxl_value *value = nullptr;
    std::string ticket_id;

    call_output() = default;
    call_output(const call_output &) = delete;
    ~call_output()
    {
        if (lock)
            nxl_release_async(lock, nullptr, nullptr);
        nxl_value_free(value);
    }

    nb::object convert()
    {
        if (lock)
            return nb::cast(new lock_handle{std::exchange(lock, nullptr)},
                            nb::rv_policy::take_ownership);
        if (value)
            return nb::bytes{value->data, value->size};
        return ticket_id.empty() ? nb::none() : decode_text(ticket_id.c_str());
    }
};

// An asynchronous call. It owns a reference to itself until its callback has run.
struct request {
    nb::object self;
    nb::object future;
    nb::object change; // of an update
    nb::object change_error;
    nxl_request *handle = nullptr;

    void cancel()
    {
        nxl_cancel(handle);
    }
};

// Callbacks for the asynchronous calls. `user_data` is the request.
void on_done(nxl_status status, void *user_data);
void on_acquired(nxl_status status, nxl_lock *lock, void *user_data);
void on_value(nxl_status status, const nxl_value *value, void *user_data);
void on_cached(nxl_status status, const nxl_value *value, nxl_lock *lock, void *user_data);
void on_ticket(nxl_status status, const char *id, void *user_data);

template <class Start> nb::object start_request(nb::handle future, Start start)
{
    auto *pending = new request;
    nb::object object = nb::cast(pending, nb::rv_policy::take_ownership);
    pending->future = nb::borrow(future);
    call_status{start(pending)}.check();
    pending->self = object; // The callback needs the GIL, so it has not run yet.
    return object;
}

// For a call on a lock handle, which stays valid after its client is closed.
template <class Call, class Start> nb::object call_lock(nb::handle future, Call call, Start start)
{
    if (!future.is_none())
        return start_request(future, start);
    run_without_gil(call).check();
    return nb::none();
}

// For a call that the request timeout bounds.
template <class Call, class Start>
nb::object call_client(nb::handle future, client &owner, Call call, Start start)
{
    if (!future.is_none())
        return start_request(future, [&](request *pending) { return start(owner.get(), pending); });
    call_output output;
    owner.run([&](nxl_client *handle) { return call(handle, output); }).check();
    return output.convert();
}

} // namespace nxlock_python
