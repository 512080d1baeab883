// The calls for once, cached values, compare-and-set and fenced keys.
#include "call.hpp"
#include "options.hpp"

namespace nxlock_python
{

namespace
{

nb::object begin_once(nb::handle future, client &owner, nb::handle name_object, int64_t period_ms,
                      bool is_tick, const lock_options *given_options)
{
    std::string name = encode_text(name_object, "name");
    nxl_options options = build_options(given_options);
    return call_client(
        future, owner,
        [&](nxl_client *handle, call_output &output) {
            auto begin = is_tick ? nxl_once_begin_tick : nxl_once_begin;
            return begin(handle, name.c_str(), period_ms, &options, &output.lock);
        },
        [&](nxl_client *handle, request *pending) {
            auto begin = is_tick ? nxl_once_begin_tick_async : nxl_once_begin_async;
            return begin(handle, name.c_str(), period_ms, &options, on_acquired, pending,
                         &pending->handle);
        });
}

// `handle` must be from begin_once().
nb::object commit_once(nb::handle future, lock_handle &handle)
{
    nxl_lock *lock = handle.take();
    return call_lock(
        future, [&] { return nxl_once_commit(lock); },
        [&](request *pending) { return nxl_once_commit_async(lock, on_done, pending); });
}

nb::object get_cached(nb::handle future, client &owner, nb::handle name_object, int64_t wait_ms,
                      int64_t stale_ms, const lock_options *given_options)
{
    std::string name = encode_text(name_object, "name");
    nxl_options options = build_options(given_options);
    nxl_cached_options cached = {sizeof cached, stale_ms, &options};
    if (!future.is_none())
        return start_request(future, [&](request *pending) {
            return nxl_cached_get_async(owner.get(), name.c_str(), wait_ms, &cached, on_cached,
                                        pending, &pending->handle);
        });
    call_output output;
    owner
        .run_wait(options,
                  [&](nxl_client *handle) {
                      return nxl_cached_get(handle, name.c_str(), wait_ms, &cached, &output.value,
                                            &output.lock);
                  })
        .check();
    return output.convert();
}

nb::object put_cached(nb::handle future, lock_handle &handle, const nb::bytes &value,
                      int64_t ttl_ms, int64_t stale_ms)
{
    nxl_cached_options cached = {sizeof cached, stale_ms, nullptr};
    const char *data = value.c_str();
    size_t size = value.size();
    nxl_lock *lock = handle.take();
    return call_lock(
        future, [&] { return nxl_cached_put(lock, data, size, ttl_ms, &cached); },
        [&](request *pending) {
            return nxl_cached_put_async(lock, data, size, ttl_ms, &cached, on_done, pending);
        });
}

// A bytes or None argument.
struct optional_bytes {
    const char *data = nullptr;
    size_t size = 0;

    explicit optional_bytes(nb::handle value)
    {
        if (value.is_none())
            return;
        if (!PyBytes_Check(value.ptr()))
            nb::raise_type_error("a value must be bytes, not %s", Py_TYPE(value.ptr())->tp_name);
        data = PyBytes_AS_STRING(value.ptr());
        size = size_t(PyBytes_GET_SIZE(value.ptr()));
    }
};

nb::object invalidate_cached(nb::handle future, client &owner, nb::handle name_object,
                             nb::handle value_object)
{
    std::string name = encode_text(name_object, "name");
    optional_bytes value{value_object};
    return call_client(
        future, owner,
        [&](nxl_client *handle, call_output &) {
            return nxl_cached_invalidate(handle, name.c_str(), value.data, value.size);
        },
        [&](nxl_client *handle, request *pending) {
            return nxl_cached_invalidate_async(handle, name.c_str(), value.data, value.size,
                                               on_done, pending);
        });
}

// Calls request::change, which returns the new value or None, and a TTL or 0.
bool apply_change(const nxl_value *old, nxl_draft *draft, void *user_data)
{
    auto &pending = *static_cast<request *>(user_data);
    bool is_applied = false;
    run_callback([&] {
        try {
            nb::object result =
                pending.change(old ? nb::object{nb::bytes{old->data, old->size}} : nb::none());
            optional_bytes value{nb::object{result[0]}};
            auto ttl_ms = nb::cast<int64_t>(result[1]);
            if (value.data)
                nxl_draft_set(draft, value.data, value.size);
            else
                nxl_draft_delete(draft);
            if (value.data && ttl_ms)
                nxl_draft_set_ttl(draft, ttl_ms);
            is_applied = true;
        } catch (const nb::python_error &error) {
            pending.change_error = nb::borrow(error.value());
        }
    });
    return is_applied;
}

nb::object update(nb::handle future, client &owner, nb::handle key_object, int64_t wait_ms,
                  nb::handle change)
{
    std::string key = encode_text(key_object, "key");
    if (!future.is_none())
        return start_request(future, [&](request *pending) {
            pending->change = nb::borrow(change);
            return nxl_update_async(owner.get(), key.c_str(), wait_ms, nullptr, apply_change,
                                    on_done, pending, &pending->handle);
        });
    request state;
    state.change = nb::borrow(change);
    call_status status = owner.run([&](nxl_client *handle) {
        return nxl_update(handle, key.c_str(), wait_ms, apply_change, &state);
    });
    if (state.change_error.is_valid()) {
        PyErr_SetRaisedException(state.change_error.release().ptr());
        throw nb::python_error();
    }
    status.check();
    return nb::none();
}

// A value of None deletes the key.
nb::object write_fenced(nb::handle future, client &owner, nb::handle key_object, uint64_t fence,
                        nb::handle value_object, int64_t ttl_ms, int64_t retention_ms)
{
    std::string key = encode_text(key_object, "key");
    optional_bytes value{value_object};
    nxl_fenced_options options = {sizeof options, ttl_ms, retention_ms};
    return call_client(
        future, owner,
        [&](nxl_client *handle, call_output &) {
            return value.data ? nxl_fenced_set(handle, key.c_str(), fence, value.data, value.size,
                                               &options)
                              : nxl_fenced_delete(handle, key.c_str(), fence, &options);
        },
        [&](nxl_client *handle, request *pending) {
            return value.data ? nxl_fenced_set_async(handle, key.c_str(), fence, value.data,
                                                     value.size, &options, on_done, pending)
                              : nxl_fenced_delete_async(handle, key.c_str(), fence, &options,
                                                        on_done, pending);
        });
}

nb::object read_fenced(nb::handle future, client &owner, nb::handle key_object, uint64_t fence,
                       int64_t retention_ms)
{
    std::string key = encode_text(key_object, "key");
    nxl_fenced_options options = {sizeof options, 0, retention_ms};
    return call_client(
        future, owner,
        [&](nxl_client *handle, call_output &output) {
            return nxl_fenced_get(handle, key.c_str(), fence, &options, &output.value);
        },
        [&](nxl_client *handle, request *pending) {
            return nxl_fenced_get_async(handle, key.c_str(), fence, &options, on_value, pending);
        });
}

} // namespace

void bind_recipes(nb::module_ &module)
{
    bind_operation(module, "begin_once", begin_once);
    bind_operation(module, "commit_once", commit_once);
    bind_operation(module, "get_cached", get_cached);
    bind_operation(module, "put_cached", put_cached);
    bind_operation(module, "invalidate_cached", invalidate_cached);
    bind_operation(module, "update", update);
    bind_operation(module, "write_fenced", write_fenced);
    bind_operation(module, "read_fenced", read_fenced);
}

} // namespace nxlock_python
