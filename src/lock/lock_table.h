/* A client's holds, indexed by lock key. */
#ifndef NXL_LOCK_LOCK_TABLE_H
#define NXL_LOCK_LOCK_TABLE_H

#include "engine/completion.h"

#include <uthash.h>

typedef struct nxl_hold nxl_hold;

/* A lock key on which a foreign client was seen; see foreign_clients.h. */
typedef struct nxl_foreign_client_entry {
    unsigned key_hash;
    nxl_time expires_at;
} nxl_foreign_client_entry;

constexpr size_t NXL_FOREIGN_CLIENT_CACHE_SIZE = 256;

/* A chained hash table of holds; owner_index.h has its functions. Initially zeroed. */
typedef struct nxl_owner_index {
    nxl_hold **buckets; /* nullptr while `first_bucket` is the only one */
    nxl_hold *first_bucket;
    size_t bucket_mask;
    size_t hold_count;
} nxl_owner_index;

typedef struct nxl_lock_table {
    nxl_context *context;
    struct nxl_lock_entry *entries; /* a hash table by key */
    struct nxl_wait *waits;         /* a hash table by nonce, of those that may be queued */
    nxl_owner_index owner_index;
    size_t releasing_count;
    bool has_failed_release; /* since nxl_client_await_releases() last returned */
    bool is_interrupted;
    uint8_t group_start_count; /* how many more multi-locks start as a group; see multi_lock.c */
    nxl_completion *close_completion; /* completes when releasing_count reaches 0 */
    nxl_foreign_client_entry
        foreign_client_cache[NXL_FOREIGN_CLIENT_CACHE_SIZE]; /* direct-mapped */
} nxl_lock_table;

/* The client's holds on one name. Each is on exactly one of the lists. */
typedef struct nxl_lock_entry {
    UT_hash_handle hh;
    nxl_lock_table *table;
    nxl_hold *local_waiters;  /* WAITING, in the local queue */
    nxl_hold *remote_waiters; /* WAITING, each with its own requests */
    nxl_hold *holders;        /* in any other state */
    uint32_t last_handoff_at; /* the low bits of the time of the last local handoff */
    uint16_t slot;
    uint16_t key_length;
    char key[];
} nxl_lock_entry;

/* Finds or creates the entry for `name`. Returns nullptr if out of memory. */
[[nodiscard]] nxl_lock_entry *nxl_lock_table_get_entry(nxl_lock_table *table, const char *name);

void nxl_lock_entry_free_if_empty(nxl_lock_entry *entry);

#endif
