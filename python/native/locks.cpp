// The calls that acquire, query, change and release a lock.
#include "call.hpp"
#include "options.hpp"

namespace nxlock_python
{

namespace
{

// `names` is a str, or a tuple for a multi-lock.
nb::object acquire(nb::handle future, client &owner, nb::handle names, int64_t wait_ms,
                   const lock_options *given_options)
{
    nxl_options options = build_options(given_options);
    text_array texts{names, "name"};

    if (!future.is_none())
        return start_request(future, [&](request *pending) {
            return nxl_acquire_all_async(owner.get(), texts.data(), texts.size(), wait_ms, &options,
                                         on_acquired, pending, &pending->handle);
        });
    call_output output;
    owner
        .run_wait(options,
                  [&](nxl_client *handle) {
                      return nxl_acquire_all(handle, texts.data(), texts.size(), wait_ms, &options,
                                             &output.lock);
                  })
        .check();
    return output.convert();
}

nb::object release(nb::handle future, lock_handle &handle)
{
    nxl_lock *lock = handle.take();
    return call_lock(
        future, [&] { return nxl_release(lock); },
        [&](request *pending) { return nxl_release_async(lock, on_done, pending); });
}

nb::object downgrade(nb::handle future, lock_handle &handle)
{
    return call_lock(
        future, [&] { return nxl_downgrade(handle.lock); },
        [&](request *pending) { return nxl_downgrade_async(handle.lock, on_done, pending); });
}

nb::object extend(nb::handle future, lock_handle &handle, int64_t lease_ms)
{
    return call_lock(
        future, [&] { return nxl_extend(handle.lock, lease_ms); },
        [&](request *pending) {
            return nxl_extend_async(handle.lock, lease_ms, on_done, pending);
        });
}

nb::object set_label(nb::handle future, lock_handle &handle, nb::handle label_object)
{
    optional_text label{label_object, "label"};
    return call_lock(
        future, [&] { return nxl_set_label(handle.lock, label.get()); },
        [&](request *pending) {
            return nxl_set_label_async(handle.lock, label.get(), on_done, pending);
        });
}

// BaseLock.__del__. In Python it would run signal handlers, and discard a KeyboardInterrupt.
void finalize_lock(nb::handle lock)
{
    static PyObject *const attribute = PyUnicode_InternFromString("_handle");
    // The attribute is missing after a KeyboardInterrupt in __init__.
    nb::object handle = nb::getattr(lock, attribute, nb::none());
    if (!handle.is_none() && !nb::cast<lock_handle &>(handle).is_released)
        lock.attr("_release_collected")();
}

void bind_handle(nb::module_ &module)
{
    nb::class_<lock_handle>(module, "Handle")
        .def_ro("is_released", &lock_handle::is_released)
        .def("discard", &lock_handle::discard)
        .def("get_address",
             [](lock_handle &self) { return reinterpret_cast<uintptr_t>(self.lock); })
        .def("is_held", [](lock_handle &self) { return nxl_is_held(self.lock); })
        .def("get_remaining_ms", [](lock_handle &self) { return nxl_remaining_ms(self.lock); })
        .def("get_reentry_count", [](lock_handle &self) { return nxl_reentry_count(self.lock); })
        .def("get_loss", [](lock_handle &self) { return int(nxl_lock_loss(self.lock)); })
        .def("get_fence", [](lock_handle &self) { return nxl_fence(self.lock); })
        .def("get_fence_of", [](lock_handle &self, nb::handle name) {
            return nxl_fence_of(self.lock, encode_text(name, "name").c_str());
        });
}

} // namespace

void bind_locks(nb::module_ &module)
{
    bind_handle(module);
    module.attr("finalize_lock") = nb::cpp_function(finalize_lock, nb::is_method());
    bind_operation(module, "acquire", acquire);
    bind_operation(module, "release", release);
    bind_operation(module, "downgrade", downgrade);
    bind_operation(module, "extend", extend);
    bind_operation(module, "set_label", set_label);
}

} // namespace nxlock_python
