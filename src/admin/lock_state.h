/* Merges the servers' descriptions of a lock into one nxl_state. */
#ifndef NXL_ADMIN_LOCK_STATE_H
#define NXL_ADMIN_LOCK_STATE_H

#include "admin/deployment.h"
#include "protocol/admin_commands.h"

/* Limit on the holders, and on the waiters, listed in the state of a single lock. */
constexpr size_t NXL_MAX_PARTICIPANTS = 10000;

/* Merges the description at `index` in the reply of each of `count` entries, which sent the same
 * command to different servers. Skips entries without a reply. The caller frees `*result` with
 * nxl_state_free(). Reports errors through nxl_last_error(). */
[[nodiscard]] nxl_status nxl_parse_lock_state(const nxl_deployment *deployment, const char *name,
                                              const nxl_pipeline_entry *entries, size_t count,
                                              size_t index, const nxl_state **result);

/* `now` is the server's time. The caller must free() the result, which is nullptr if out of memory.
 */
nxl_party *nxl_create_party(const nxl_participant_entry *entry, nxl_time now);

#endif
