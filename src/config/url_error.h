/* Errors of the URL parser. Any part of a malformed URL may be part of a password, so a message
 * states what was expected, and quotes the input only where that is ruled out. */
#ifndef NXL_CONFIG_URL_ERROR_H
#define NXL_CONFIG_URL_ERROR_H

#include "util/error.h"

#define NXL_FAIL_INVALID_URL(error, ...) nxl_fail(error, NXL_INVALID, "invalid URL: " __VA_ARGS__)

#endif
