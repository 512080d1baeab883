/* Explains a failure to connect to an address that a server has announced. */
#ifndef NXL_TOPOLOGY_ADDRESS_HINT_H
#define NXL_TOPOLOGY_ADDRESS_HINT_H

#include "connection/node.h"

constexpr char NXL_ADDRESS_MAP_HINT[] =
    "; this address was announced by a server. Behind NAT or port forwarding, add "
    "address_map=ANNOUNCED=REACHABLE to the URL";

/* Appends the hint if `operation` has failed because `node`, which may be nullptr, has such an
 * address and was never reached. */
void nxl_add_address_map_hint(const nxl_node *node, nxl_operation *operation);

#endif
