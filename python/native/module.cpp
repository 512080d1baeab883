// nxlock._native, the binding of nxlock.h. nxlock/_native.pyi declares its interface.
#include "support.hpp"

NB_MODULE(_native, module)
{
    // A daemon thread may still own a handle when the interpreter exits.
    nanobind::set_leak_warnings(false);
    module.attr("VERSION") = NXL_VERSION;
    module.attr("FOREVER") = NXL_FOREVER;
    module.attr("MAX_TTL_MS") = NXL_LEASE_MAX_MS;
    nxlock_python::bind_client(module);
    nxlock_python::bind_options(module);
    nxlock_python::bind_request(module);
    nxlock_python::bind_locks(module);
    nxlock_python::bind_tickets(module);
    nxlock_python::bind_recipes(module);
    nxlock_python::bind_inspection(module);
}
