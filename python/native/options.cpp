#include "options.hpp"

#include <cmath>

namespace nxlock_python
{

namespace
{

void on_lost(nxl_lock *lock, void *)
{
    run_callback([&] { get_hook("deliver_loss")(reinterpret_cast<uintptr_t>(lock)); });
}

double get_seconds(nb::handle duration, const char *parameter)
{
    PyObject *object = duration.ptr();
    if (PyFloat_Check(object))
        return PyFloat_AS_DOUBLE(object);
    if (PyLong_Check(object) && !PyBool_Check(object)) {
        int overflow_sign = 0;
        long long seconds = PyLong_AsLongLongAndOverflow(object, &overflow_sign);
        return overflow_sign ? overflow_sign * HUGE_VAL : double(seconds);
    }
    static nb::handle timedelta;
    if (!timedelta.is_valid())
        timedelta = nb::object{nb::module_::import_("datetime").attr("timedelta")}.release();
    if (!nb::isinstance(duration, timedelta))
        nb::raise_type_error("%s must be seconds or a timedelta, not %s", parameter,
                             nb::repr(duration).c_str());
    return nb::cast<double>(duration.attr("total_seconds")());
}

// Rounds up to a millisecond.
int64_t convert_to_ms(nb::handle duration, const char *parameter)
{
    double milliseconds = get_seconds(duration, parameter) * 1000;
    if (milliseconds < 0 || std::isnan(milliseconds))
        call_status{NXL_INVALID, std::string{parameter} + " must be at least 0 seconds, not " +
                                     nb::str(duration).c_str()}
            .raise();
    if (milliseconds >= double(NXL_FOREVER))
        return NXL_FOREVER;
    // The factor cancels floating-point error: 1.1 * 1000 is slightly above 1100.
    return int64_t(std::ceil(milliseconds * (1 - 1e-15)));
}

int64_t convert_timeout(nb::handle timeout)
{
    return timeout.is_none() ? NXL_FOREVER : convert_to_ms(timeout, "timeout");
}

} // namespace

nxl_options build_options(const lock_options *options)
{
    nxl_options result = NXL_OPTIONS_INIT;
    if (options) {
        result = *options;
        result.label = options->label_text.get();
        result.program = options->program_text.get();
    }
    result.on_lost = on_lost;
    return result;
}

void bind_options(nb::module_ &module)
{
    module.def("convert_to_ms", convert_to_ms, nb::arg().none(), nb::arg());
    module.def("convert_timeout", convert_timeout, nb::arg().none());
    nb::class_<lock_options>(module, "Options")
        .def(nb::init<>())
        .def_rw("lease_ms", &lock_options::lease_ms)
        .def_rw("max_hold_ms", &lock_options::max_hold_ms)
        .def_rw("min_hold_ms", &lock_options::min_hold_ms)
        .def_rw("grace_ms", &lock_options::grace_ms)
        .def_rw("retain_ms", &lock_options::retain_ms)
        .def_rw("permits", &lock_options::permits)
        .def_rw("weight", &lock_options::weight)
        .def_rw("shared", &lock_options::shared)
        .def_rw("reentrant", &lock_options::reentrant)
        .def_rw("no_renewal", &lock_options::no_renewal)
        .def_rw("strict_order", &lock_options::strict_order)
        .def_rw("heal", &lock_options::heal)
        .def_rw("owner", &lock_options::owner)
        .def("set_label",
             [](lock_options &self, nb::handle text) { self.label_text = {text, "label"}; })
        .def("set_program",
             [](lock_options &self, nb::handle text) { self.program_text = {text, "program"}; });
}

} // namespace nxlock_python
