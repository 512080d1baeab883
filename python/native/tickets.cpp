// The calls on tickets.
#include "call.hpp"
#include "options.hpp"

namespace nxlock_python
{

namespace
{

nb::object acquire_ticket(nb::handle future, client &owner, nb::handle name_object, int64_t wait_ms,
                          int64_t lease_ms, const lock_options *given_options)
{
    std::string name = encode_text(name_object, "name");
    nxl_options options = build_options(given_options);
    options.on_lost = nullptr;
    if (!future.is_none())
        return start_request(future, [&](request *pending) {
            return nxl_ticket_acquire_async(owner.get(), name.c_str(), wait_ms, lease_ms, &options,
                                            on_ticket, pending, &pending->handle);
        });
    char id[NXL_ID_SIZE] = "";
    bool is_granted = false;
    try {
        owner
            .run_wait(options,
                      [&](nxl_client *handle) {
                          nxl_status status = nxl_ticket_acquire(handle, name.c_str(), wait_ms,
                                                                 lease_ms, &options, id);
                          is_granted = status == NXL_OK;
                          return status;
                      })
            .check();
        run_signal_handlers(); // Once this has returned, an exception would leak the ticket.
    } catch (const nb::python_error &) {
        if (is_granted) // while a signal handler was raising
            owner.run(
                [&](nxl_client *handle) { return nxl_ticket_release(handle, name.c_str(), id); });
        throw;
    }
    return decode_text(id);
}

nb::object extend_ticket(nb::handle future, client &owner, nb::handle name_object,
                         nb::handle id_object, int64_t lease_ms)
{
    std::string name = encode_text(name_object, "name");
    std::string id = encode_text(id_object, "id");
    return call_client(
        future, owner,
        [&](nxl_client *handle, call_output &) {
            return nxl_ticket_extend(handle, name.c_str(), id.c_str(), lease_ms);
        },
        [&](nxl_client *handle, request *pending) {
            return nxl_ticket_extend_async(handle, name.c_str(), id.c_str(), lease_ms, on_done,
                                           pending);
        });
}

nb::object release_ticket(nb::handle future, client &owner, nb::handle name_object,
                          nb::handle id_object)
{
    std::string name = encode_text(name_object, "name");
    std::string id = encode_text(id_object, "id");
    return call_client(
        future, owner,
        [&](nxl_client *handle, call_output &) {
            return nxl_ticket_release(handle, name.c_str(), id.c_str());
        },
        [&](nxl_client *handle, request *pending) {
            return nxl_ticket_release_async(handle, name.c_str(), id.c_str(), on_done, pending);
        });
}

nb::object hold_ticket(nb::handle future, client &owner, nb::handle name_object,
                       nb::handle id_object, const lock_options *given_options)
{
    std::string name = encode_text(name_object, "name");
    std::string id = encode_text(id_object, "id");
    nxl_options options = build_options(given_options);
    return call_client(
        future, owner,
        [&](nxl_client *handle, call_output &output) {
            return nxl_ticket_hold(handle, name.c_str(), id.c_str(), &options, &output.lock);
        },
        [&](nxl_client *handle, request *pending) {
            return nxl_ticket_hold_async(handle, name.c_str(), id.c_str(), &options, on_acquired,
                                         pending, &pending->handle);
        });
}

} // namespace

void bind_tickets(nb::module_ &module)
{
    bind_operation(module, "acquire_ticket", acquire_ticket);
    bind_operation(module, "extend_ticket", extend_ticket);
    bind_operation(module, "release_ticket", release_ticket);
    bind_operation(module, "hold_ticket", hold_ticket);
    module.def("get_ticket_fence",
               [](nb::handle id) { return nxl_ticket_fence(encode_text(id, "id").c_str()); });
}

} // namespace nxlock_python
