#include "call.hpp"

namespace nxlock_python
{

namespace
{

// The event loop for which this thread is running dispatch_callbacks().
thread_local PyObject *dispatching_loop = nullptr;

// The common case of complete_future(), which is too slow for it. Returns whether it applied.
bool try_set_result(nb::handle future, nb::handle result)
{
    static PyObject *const get_loop = PyUnicode_InternFromString("get_loop");
    static PyObject *const done = PyUnicode_InternFromString("done");
    static PyObject *const set_result = PyUnicode_InternFromString("set_result");
    if (!future.attr(get_loop)().is(nb::handle{dispatching_loop}) ||
        future.attr(done)().is(nb::handle{Py_True}))
        return false;
    future.attr(set_result)(result);
    return true;
}

void complete_request(void *user_data, nxl_status code, call_output &output)
{
    call_status status{code};
    run_callback([&] {
        auto &pending = *static_cast<request *>(user_data);
        nb::object self = std::move(pending.self);
        nb::object future = std::move(pending.future);
        nb::object error = std::move(pending.change_error);
        pending.handle = nullptr;
        pending.change.reset();
        if (!error.is_valid())
            error = code == NXL_OK ? nb::none() : status.create_error();
        nb::object result = output.convert();
        if (!error.is_none() || !try_set_result(future, result))
            get_hook("complete_future")(future, result, error);
    });
}

} // namespace

void on_cached(nxl_status status, const nxl_value *value, nxl_lock *lock, void *user_data)
{
    call_output output;
    output.value = value;
    output.lock = lock;
    complete_request(user_data, status, output);
}

void on_done(nxl_status status, void *user_data)
{
    on_cached(status, nullptr, nullptr, user_data);
}

void on_acquired(nxl_status status, nxl_lock *lock, void *user_data)
{
    on_cached(status, nullptr, lock, user_data);
}

void on_value(nxl_status status, const nxl_value *value, void *user_data)
{
    on_cached(status, value, nullptr, user_data);
}

void on_ticket(nxl_status status, const char *id, void *user_data)
{
    call_output output;
    output.ticket_id = id;
    complete_request(user_data, status, output);
}

void dispatch_callbacks(client &owner, nb::handle loop)
{
    nxl_client *handle = owner.get();
    PyObject *outer_loop = std::exchange(dispatching_loop, loop.ptr());
    nxl_client_dispatch(handle);
    dispatching_loop = outer_loop;
}

void bind_request(nb::module_ &module)
{
    nb::class_<request>(module, "Request").def("cancel", &request::cancel);
    module.def("dispatch_callbacks", dispatch_callbacks);
}

} // namespace nxlock_python
