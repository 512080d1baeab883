/* The calls of history.lua, and the parser for its reply. */
#ifndef NXL_PROTOCOL_HISTORY_COMMANDS_H
#define NXL_PROTOCOL_HISTORY_COMMANDS_H

#include "protocol/command.h"
#include "protocol/keyspace.h"
#include "protocol/owner_id.h"

/* The fields of a run that its process writes. */
typedef struct nxl_run_record {
    char run_id[NXL_NONCE_LENGTH + 1];
    nxl_outcome outcome;
    int exit_status;
    int64_t duration_ms;
    char owner_id[NXL_ID_SIZE];
    char encoded_program[3 * NXL_PROGRAM_MAX + 1];
} nxl_run_record;

/* `age_ms` is the time since the run started. The command is idempotent. */
nxl_command nxl_build_history_write_command(const nxl_keyspace *keyspace, const char *name,
                                            const nxl_run_record *run, int64_t age_ms,
                                            int64_t retention_ms);

/* Attaches `reason` to the run of the holder `owner_id` or, if that is nullptr, of every holder. */
nxl_command nxl_build_history_reason_command(const nxl_keyspace *keyspace, const char *name,
                                             const char *reason, const char *owner_id);

/* The reply ends with a cursor. */
nxl_command nxl_build_history_read_command(const nxl_keyspace *keyspace, const char *name);

/* One server's entry for a run. Its text is decoded, and not safe to print. */
typedef struct nxl_run_entry {
    char run_id[NXL_NONCE_LENGTH + 1];
    nxl_outcome outcome;
    bool has_recorded_end; /* Otherwise the server has derived `outcome` from the lock's state. */
    int exit_status;
    int64_t duration_ms;
    nxl_time started_at; /* on the server's clock */
    nxl_time age;
    nxl_owner owner; /* with the run's program */
    char reason[NXL_REASON_MAX + 1];
} nxl_run_entry;

/* Returns false if `reply` is not one to the read command. */
[[nodiscard]] bool nxl_parse_history_length(const nxl_reply *reply, size_t *entry_count);

/* Returns false if the entry is malformed. */
[[nodiscard]] bool nxl_parse_run_entry(const nxl_reply *reply, size_t index, nxl_run_entry *entry);

#endif
