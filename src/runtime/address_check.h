/* After a failover by DNS, the old primary may keep running and answering its connections. So a
 * connection to a host name carries requests, and accepts grants, only until its
 * `address_valid_until`: 1 s after the start of the last lookup that returned its IP address.
 *
 * These functions are called with the client's mutex. */
#ifndef NXL_RUNTIME_ADDRESS_CHECK_H
#define NXL_RUNTIME_ADDRESS_CHECK_H

#include "core/core.h"

/* Call before nxl_core_flush(). Updates `address_valid_until` for each node with a backlog, and
 * replaces the connections whose IP address is no longer one of their host name's. */
void nxl_check_node_addresses(nxl_core *core);

/* The same for a subscriber's connection. Call before processing its input. */
void nxl_check_subscriber_address(nxl_connection *connection);

#endif
