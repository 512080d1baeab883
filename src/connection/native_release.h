/* Releases plain exclusive locks without a script, where the server has a compare-and-delete
 * command. An EXISTS of the locks' queues follows in the same round trip. If it finds a waiter, or
 * a record is not the caller's, the release is repeated by lock.lua, which decides and hands off.
 *
 * That second round trip costs more than many scripts, so a node releases this way only while it
 * sees no contention. Each connection first probes the command: if the server rejected a release,
 * an acquire that is pipelined behind it would find the lock busy. */
#ifndef NXL_CONNECTION_NATIVE_RELEASE_H
#define NXL_CONNECTION_NATIVE_RELEASE_H

#include "connection/node.h"

/* `releases` are uniform (see lock_batch.h). Returns false if they must be sent as a script. */
[[nodiscard]] bool nxl_native_release_send(nxl_node *node, nxl_operation *releases);

/* For an operation whose routing.encoding is NXL_ENCODING_NATIVE_RELEASE or
 * NXL_ENCODING_DELETE_PROBE. */
void nxl_native_release_handle_reply(nxl_node *node, nxl_operation *operation,
                                     const nxl_reply *reply);

#endif
