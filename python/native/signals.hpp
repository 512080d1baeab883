// Runs Python's signal handlers while the main thread waits in the C library.
#pragma once

#include "gil.hpp"

namespace nxlock_python
{

class cancel_token
{
  public:
    cancel_token()
    {
        call_status{nxl_cancel_token_create(&token_)}.check();
    }
    cancel_token(const cancel_token &) = delete;
    ~cancel_token()
    {
        nxl_cancel_token_destroy(token_);
    }
    nxl_cancel_token *get() const
    {
        return token_;
    }
    void cancel() const
    {
        nxl_cancel_token_cancel(token_);
    }

  private:
    nxl_cancel_token *token_ = nullptr;
};

inline unsigned long main_thread_id = 0;

inline bool is_main_thread()
{
    return PyThread_get_thread_ident() == main_thread_id;
}

// Runs call() without the GIL and, on the main thread, check_signals() with it during the wait. If
// that throws, cancels `token` and rethrows when call() has returned. Otherwise the wait keeps its
// queue position.
template <class Call, class Check>
call_status run_interruptibly(const cancel_token &token, Call call, Check check_signals)
{
    struct wait_state {
        const cancel_token &token;
        Call &call;
        Check &check_signals;
        std::exception_ptr error;
    } state{token, call, check_signals, nullptr};
    auto start_call = [](void *argument) { return static_cast<wait_state *>(argument)->call(); };
    auto on_wait = [](void *argument) noexcept {
        auto &self = *static_cast<wait_state *>(argument);
        if (self.error)
            return;
        nb::gil_scoped_acquire gil;
        try {
            self.check_signals();
        } catch (...) {
            self.error = std::current_exception();
            self.token.cancel();
        }
    };
    bool has_handlers = is_main_thread();
    call_status status = run_without_gil([&] {
        return has_handlers ? nxl_call_with_wait_callback(start_call, on_wait, &state) : call();
    });
    if (state.error)
        std::rethrow_exception(state.error);
    return status;
}

inline void run_signal_handlers()
{
    if (PyErr_CheckSignals())
        throw nb::python_error();
}

} // namespace nxlock_python
