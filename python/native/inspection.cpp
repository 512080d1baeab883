// The inspection calls. Each blocks, and returns tuples in the field order of nxlock._types.
#include "client.hpp"

#include <array>
#include <memory>

namespace nxlock_python
{
namespace
{

// Converts an array that ends in nullptr.
template <class Item, class Convert> nb::list convert_array(const Item *items, Convert convert)
{
    nb::list result;
    for (; *items; items++)
        result.append(convert(*items));
    return result;
}

nb::tuple convert_party(const nxl_party *party)
{
    return nb::make_tuple(decode_text(party->owner, party->owner_size), nxl_kind_name(party->kind),
                          decode_text(party->host), party->pid, decode_text(party->label),
                          decode_text(party->program), party->fence, party->broken, party->weight,
                          party->age_ms, party->left_ms);
}

nb::tuple convert_state(const nxl_state *state)
{
    return nb::make_tuple(decode_text(state->name), nxl_kind_name(state->kind), state->permits,
                          state->used_permits, state->holder_count, state->waiter_count,
                          convert_array(state->holders, convert_party),
                          convert_array(state->waiters, convert_party));
}

// Runs call(nxl_client *, const Result **), and returns the owner of its result.
template <class Result, class Call>
auto fetch_result(client &owner, void (*free_result)(const Result *), Call call)
{
    const Result *result = nullptr;
    owner.run([&](nxl_client *handle) { return call(handle, &result); }).check();
    return std::unique_ptr<const Result, decltype(free_result)>{result, free_result};
}

nb::tuple inspect(client &owner, nb::handle name_object)
{
    std::string name = encode_text(name_object, "name");
    auto state = fetch_result(owner, nxl_state_free, [&](nxl_client *handle, auto result) {
        return nxl_inspect(handle, name.c_str(), result);
    });
    return convert_state(state.get());
}

struct listing {
    nb::list states;
    std::exception_ptr error;
};

bool append_state(const nxl_state *state, void *user_data)
{
    auto &result = *static_cast<listing *>(user_data);
    run_callback([&] {
        try {
            result.states.append(convert_state(state));
            run_signal_handlers();
        } catch (...) {
            result.error = std::current_exception();
        }
    });
    return !result.error;
}

nb::list list_locks(client &owner, nb::handle pattern_object)
{
    optional_text pattern{pattern_object, "pattern"};
    listing result;
    call_status status = owner.run(
        [&](nxl_client *handle) { return nxl_list(handle, pattern.get(), append_state, &result); });
    if (result.error)
        std::rethrow_exception(result.error);
    status.check();
    return result.states;
}

nb::tuple break_lock(client &owner, nb::handle name_object, nb::handle holder_object,
                     int64_t expire_ms, bool now, nb::handle reason_object)
{
    std::string name = encode_text(name_object, "name");
    optional_text holder{holder_object, "owner"};
    optional_text reason{reason_object, "reason"};
    nxl_break_options options = {sizeof options, holder.get(), expire_ms, now, reason.get()};
    auto state = fetch_result(owner, nxl_state_free, [&](nxl_client *handle, auto result) {
        return nxl_break(handle, name.c_str(), &options, result);
    });
    return convert_state(state.get());
}

nb::list get_history(client &owner, nb::handle name_object)
{
    std::string name = encode_text(name_object, "name");
    auto history = fetch_result(owner, nxl_history_free, [&](nxl_client *handle, auto result) {
        return nxl_history_get(handle, name.c_str(), result);
    });
    return convert_array(history->runs, [](const nxl_run_info *run) {
        return nb::make_tuple(nxl_outcome_name(run->outcome), decode_text(run->host), run->pid,
                              run->fence, decode_text(run->label), decode_text(run->program),
                              decode_text(run->reason), run->exit_status, run->started_at_ms,
                              run->duration_ms);
    });
}

// The report has -1 for a value that the server did not report.
nb::object convert_number(int64_t value)
{
    return value < 0 ? nb::none() : nb::cast(value);
}

nb::object convert_duration(int64_t value, double units_per_second = 1e3)
{
    return value < 0 ? nb::none() : nb::cast(double(value) / units_per_second);
}

nb::tuple convert_server(const nxl_server_report *server)
{
    return nb::make_tuple(
        decode_text(server->address), decode_text(server->error), decode_text(server->version),
        convert_duration(server->round_trip_us, 1e6), decode_text(server->eviction_policy),
        convert_number(server->max_memory), decode_text(server->persistence),
        convert_number(server->replicas), decode_text(server->missing_rights),
        decode_text(server->acl_line), convert_number(server->epoch_id),
        decode_text(server->epoch_state), convert_duration(server->restart_delay_ms),
        convert_duration(server->min_restart_wait_ms),
        convert_duration(server->max_restart_wait_ms), decode_text(server->verified),
        decode_text(server->unverified));
}

nb::tuple convert_guarantee(const nxl_promise *promise)
{
    static constexpr std::array VERDICT_NAMES{"holds", "not_made", "unknown", "broken"};
    return nb::make_tuple(decode_text(promise->name), decode_text(promise->statement),
                          VERDICT_NAMES.at(promise->verdict), decode_text(promise->reason));
}

nb::tuple run_doctor(client &owner)
{
    auto report = fetch_result(owner, nxl_report_free, nxl_doctor);
    return nb::make_tuple(
        report->healthy, decode_text(report->topology), decode_text(report->lock_error),
        convert_array(report->servers, convert_server),
        convert_array(report->promises, convert_guarantee),
        convert_array(report->notes, [](const char *note) { return decode_text(note); }));
}

struct holder_watch {
    nxl_watch *handle = nullptr;

    holder_watch() = default;
    holder_watch(const holder_watch &) = delete;
    ~holder_watch()
    {
        stop();
    }

    void stop()
    {
        nxl_watch *watch = std::exchange(handle, nullptr);
        nb::gil_scoped_release unlocked; // A running callback needs the GIL to return.
        nxl_watch_stop(watch);
    }
};

void on_holder(nxl_status code, const nxl_party *holder, void *user_data)
{
    call_status status{code};
    run_callback([&] {
        get_hook("deliver_holder")(decode_id(user_data),
                                   holder ? nb::object{convert_party(holder)} : nb::none(),
                                   code == NXL_OK ? nb::none() : status.create_error());
    });
}

holder_watch *watch_holder(client &owner, nb::handle name_object, uintptr_t watch_id)
{
    std::string name = encode_text(name_object, "name");
    auto watch = std::make_unique<holder_watch>();
    call_status{
        nxl_watch_holder(owner.get(), name.c_str(), on_holder, encode_id(watch_id), &watch->handle)}
        .check();
    return watch.release();
}

} // namespace

void bind_inspection(nb::module_ &module)
{
    nb::class_<holder_watch>(module, "Watch").def("stop", &holder_watch::stop);
    bind_operation(module, "watch_holder", watch_holder);
    bind_operation(module, "inspect", inspect);
    bind_operation(module, "list_locks", list_locks);
    bind_operation(module, "break_lock", break_lock);
    bind_operation(module, "get_history", get_history);
    bind_operation(module, "run_doctor", run_doctor);
}

} // namespace nxlock_python
