// Conversions and error handling for the extension module.
#pragma once

#include <nanobind/nanobind.h>
#include <nxlock.h>

#include <bit>
#include <cstring>
#include <exception>
#include <string>
#include <utility>
#include <vector>

namespace nxlock_python
{

namespace nb = nanobind;

void bind_client(nb::module_ &module);
void bind_options(nb::module_ &module);
void bind_request(nb::module_ &module);
void bind_locks(nb::module_ &module);
void bind_tickets(nb::module_ &module);
void bind_recipes(nb::module_ &module);
void bind_inspection(nb::module_ &module);

// Returns the function `name` of nxlock._callbacks.
inline nb::object get_hook(const char *name)
{
    static nb::handle hooks;
    if (!hooks.is_valid())
        hooks = nb::module_::import_("nxlock._callbacks").release();
    return hooks.attr(name);
}

inline nb::object decode_text(const char *text, size_t size)
{
    PyObject *result = PyUnicode_DecodeUTF8(text, Py_ssize_t(size), "surrogateescape");
    if (!result)
        throw nb::python_error();
    return nb::steal(result);
}

inline nb::object decode_text(const char *text)
{
    return text ? decode_text(text, std::strlen(text)) : nb::none();
}

// A status with its thread-local details. Construct it on the thread that made the call.
struct call_status {
    nxl_status status = NXL_OK;
    std::string message;
    int64_t busy_ms = 0;

    call_status() = default;
    call_status(nxl_status code, std::string text) : status{code}, message{std::move(text)}
    {
    }
    explicit call_status(nxl_status code) : status{code}
    {
        if (code != NXL_OK) {
            message = nxl_last_error();
            busy_ms = nxl_last_busy_ms();
        }
    }

    nb::object create_error() const
    {
        return get_hook("create_error")(int(status), decode_text(message.c_str()), busy_ms);
    }

    [[noreturn]] void raise() const
    {
        PyErr_SetRaisedException(create_error().release().ptr());
        throw nb::python_error();
    }

    void check() const
    {
        if (status != NXL_OK)
            raise();
    }
};

// Rejects a NUL, at which the C library would truncate the text.
inline std::string encode_text(nb::handle text, const char *parameter)
{
    PyObject *object = text.ptr();
    if (!PyUnicode_Check(object))
        nb::raise_type_error("%s must be str, not %s", parameter, Py_TYPE(object)->tp_name);
    std::string result;
    if (PyUnicode_IS_ASCII(object)) {
        result.assign(static_cast<const char *>(PyUnicode_DATA(object)),
                      size_t(PyUnicode_GET_LENGTH(object)));
    } else {
        PyObject *encoded = PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape");
        if (!encoded)
            throw nb::python_error();
        auto bytes = nb::steal<nb::bytes>(encoded);
        result.assign(bytes.c_str(), bytes.size());
    }
    if (result.contains('\0'))
        call_status{NXL_INVALID, std::string{parameter} + " contains a NUL character"}.raise();
    return result;
}

// A str or None argument.
class optional_text
{
  public:
    optional_text() = default;
    optional_text(nb::handle text, const char *parameter)
        : is_set_{!text.is_none()}, text_{is_set_ ? encode_text(text, parameter) : ""}
    {
    }
    const char *get() const
    {
        return is_set_ ? text_.c_str() : nullptr;
    }

  private:
    bool is_set_ = false;
    std::string text_;
};

// A str, or a tuple of str, as an array of C strings.
class text_array
{
  public:
    text_array(nb::handle texts, const char *parameter)
    {
        if (nb::isinstance<nb::tuple>(texts))
            for (nb::handle text : texts)
                texts_.push_back(encode_text(text, parameter));
        else
            texts_.push_back(encode_text(texts, parameter));
        pointers_.reserve(texts_.size());
        for (const std::string &text : texts_)
            pointers_.push_back(text.c_str());
    }
    text_array(const text_array &) = delete;
    const char *const *data() const
    {
        return pointers_.data();
    }
    size_t size() const
    {
        return pointers_.size();
    }

  private:
    std::vector<std::string> texts_;
    std::vector<const char *> pointers_;
};

// Binds `function` so that every parameter accepts None; encode_text() then names a wrong one.
template <class Result, class... Parameters>
void bind_operation(nb::module_ &module, const char *name, Result (*function)(Parameters...))
{
    module.def(name, function, (static_cast<void>(sizeof(Parameters)), nb::arg().none())...);
}

// Callbacks get an integer id as user_data, so that they keep no Python object alive.
inline void *encode_id(uintptr_t id)
{
    return std::bit_cast<void *>(id);
}

inline uintptr_t decode_id(void *user_data)
{
    return std::bit_cast<uintptr_t>(user_data);
}

// How many callbacks from the C library are running on this thread.
inline thread_local int callback_depth = 0;

// Runs `body` with the GIL, from any thread. No exception reaches the C caller.
template <class Body> void run_callback(Body body) noexcept
{
    if (Py_IsFinalizing())
        return;
    nb::gil_scoped_acquire gil;
    callback_depth++;
    try {
        body();
    } catch (nb::python_error &error) {
        error.discard_as_unraisable("an nxlock callback");
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
        PyErr_WriteUnraisable(nullptr);
    }
    callback_depth--;
}

} // namespace nxlock_python
