#include "topology/address_hint.h"

#include "config/url_address_map.h"

void nxl_add_address_map_hint(const nxl_node *node, nxl_operation *operation)
{
    if (operation->result.status != NXL_UNAVAILABLE || !node || node->state != NXL_NODE_FAILED ||
        node->connection.alive_at || nxl_url_has_address(node->context->url, &node->address))
        return;
    const char *cause = nxl_operation_get_message(operation);
    if (!strstr(cause, nxl_address_format(&node->address).text))
        return;
    nxl_error message;
    nxl_fail(&message, NXL_UNAVAILABLE, "%s%s", cause, NXL_ADDRESS_MAP_HINT);
    nxl_operation_set_failure(operation, NXL_UNAVAILABLE, message.text);
}
