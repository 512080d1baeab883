/* Accessors for a server reply that validate its type. Every function accepts nullptr. */
#ifndef NXL_PROTOCOL_REPLY_H
#define NXL_PROTOCOL_REPLY_H

#include <stddef.h>
#include <stdint.h>

/* The values are the type bytes of the protocol. */
typedef enum nxl_reply_type : char {
    NXL_REPLY_STATUS = '+',
    NXL_REPLY_ERROR = '-',
    NXL_REPLY_INTEGER = ':',
    NXL_REPLY_STRING = '$',
    NXL_REPLY_ARRAY = '*',
    NXL_REPLY_NIL = '_',
} nxl_reply_type;

typedef struct nxl_reply {
    nxl_reply_type type;
    size_t length; /* of `text` without its terminating NUL, or of `elements` */
    union {
        int64_t integer;
        char *text;
        struct nxl_reply **elements;
    };
} nxl_reply;

void nxl_reply_free(nxl_reply *reply);

/* The number of elements; 0 unless it is an array. */
size_t nxl_reply_get_count(const nxl_reply *reply);

/* Returns an element, or nullptr. */
const nxl_reply *nxl_reply_get_element(const nxl_reply *reply, size_t index);

/* The value after `name` in an array of names and values, or nullptr. */
const nxl_reply *nxl_reply_get_field(const nxl_reply *reply, const char *name);

/* A string's or a status's text, or nullptr. */
const char *nxl_reply_get_text(const nxl_reply *reply);
bool nxl_reply_equals(const nxl_reply *reply, const char *text);

int64_t nxl_reply_get_integer(const nxl_reply *reply, int64_t default_value);

/* An error's text, or nullptr. */
const char *nxl_reply_get_error(const nxl_reply *reply);

typedef enum nxl_error_class {
    NXL_ERROR_OTHER,     /* out of memory, cannot persist, unknown command, ... */
    NXL_ERROR_DENIED,    /* authentication or permissions */
    NXL_ERROR_TRANSIENT, /* loading, busy, failing over */
    NXL_ERROR_READ_ONLY, /* the server is a replica */
    NXL_ERROR_NO_SCRIPT,
} nxl_error_class;

nxl_error_class nxl_classify_error(const char *error);

/* Whether an ACL has denied a command, a key or a channel to an authenticated user. */
bool nxl_is_permission_error(const char *error);

/* Redis has no distinct error codes for the next two conditions, only distinct messages. */
bool nxl_is_unknown_command_error(const char *error);

/* For a permission error: true if a key or a channel was denied, false if the command was. */
bool nxl_is_pattern_error(const char *error);

#endif
