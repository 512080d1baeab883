#include "lock/lock_table.h"

nxl_lock_entry *nxl_lock_table_get_entry(nxl_lock_table *table, const char *name)
{
    char key[NXL_PREFIX_MAX + NXL_NAME_MAX + 1];
    unsigned length = (unsigned)(stpcpy(stpcpy(key, table->context->url->prefix), name) - key);
    unsigned hash = 0;
    nxl_lock_entry *entry = nullptr;
    HASH_VALUE(key, length, hash);
    HASH_FIND_BYHASHVALUE(hh, table->entries, key, length, hash, entry);
    if (entry)
        return entry;

    entry = malloc(sizeof *entry + length + 1);
    if (!entry)
        return nullptr;
    *entry = (nxl_lock_entry){
        .table = table, .slot = nxl_compute_slot(key, length), .key_length = (uint16_t)length};
    memcpy(entry->key, key, length + 1);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, table->entries, entry->key, length, hash, entry);
    if (entry->hh.tbl)
        return entry;
    free(entry);
    return nullptr;
}

void nxl_lock_entry_free_if_empty(nxl_lock_entry *entry)
{
    if (entry->local_waiters || entry->remote_waiters || entry->holders)
        return;
    HASH_DELETE(hh, entry->table->entries, entry);
    free(entry);
}
