// The owner of an nxl_client, and the two ways to make a blocking call on it.
#pragma once

#include "signals.hpp"

#include <atomic>
#include <unistd.h>

namespace nxlock_python
{

class client
{
  public:
    explicit client(nxl_client *handle) : handle_{handle}
    {
    }
    client(const client &) = delete;
    ~client();

    // Raises if the client is closed. The result is valid while the GIL is held.
    nxl_client *get() const;
    void close();

    // Runs call(nxl_client *) without the GIL.
    template <class Call> call_status run(Call call)
    {
        nxl_client *handle = get();
        call_count_++;
        return run_without_gil([&] { return end_call(call(handle)); });
    }

    // The same for a call that waits, and takes `options`. A signal handler can end the wait.
    template <class Call> call_status run_wait(nxl_options &options, Call call)
    {
        if (!is_main_thread())
            return run(call);
        cancel_token token;
        options.cancel_token = token.get();
        nxl_client *handle = get();
        call_count_++;
        return run_interruptibly(
            token, [&] { return end_call(call(handle)); },
            [&] {
                call_count_--; // A handler may close the client, which is safe for a waiting call.
                bool has_raised = PyErr_CheckSignals();
                call_count_++;
                if (has_raised)
                    throw nb::python_error();
            });
    }

  private:
    nxl_status end_call(nxl_status status)
    {
        call_count_--;
        return status;
    }

    nxl_client *handle_;
    const pid_t pid_ = getpid();
    // Delays close(), since no call may start on an nxl_client that is closing.
    std::atomic<int> call_count_ = 0;
};

} // namespace nxlock_python
