/* A model server's data: strings and sorted sets with expiry. There are few keys, so lists
 * suffice. */
#ifndef SIM_MODEL_KEYSPACE_H
#define SIM_MODEL_KEYSPACE_H

#include "simulation.h"

/* Arbitrary bytes, followed by a NUL. */
typedef struct byte_string {
    const char *text;
    size_t length;
} byte_string;

typedef struct member {
    struct member *prev, *next;
    int64_t score; /* an integer; INT64_MIN and INT64_MAX are the infinities */
    size_t length;
    char text[];
} member;

typedef struct key {
    struct key *prev, *next;
    bool is_sorted_set;
    member *members;    /* sorted; a string has one member */
    int64_t expires_ms; /* last millisecond in which it exists, or NXL_NEVER */
    size_t length;
    char name[];
} key;

typedef struct keyspace {
    key *keys;
} keyspace;

/* Returns nullptr if the key is missing or has expired. */
key *keyspace_find(const keyspace *space, byte_string name, int64_t now_ms);

/* Adds an empty key without expiry, replacing any key with that name. */
key *keyspace_add(keyspace *space, byte_string name, bool is_sorted_set);
void keyspace_delete(keyspace *space, key *entry);
void keyspace_clear(keyspace *space);

void keyspace_copy_key(keyspace *to, const key *from);
void keyspace_copy(keyspace *to, const keyspace *from);

/* Returns the key's name, or the part after the NUL if the name contains one. */
const char *key_get_display_name(const key *entry);

/* Returns true for a key of nxlock whose name continues with `type` after the hash tag. */
bool key_is_auxiliary(const key *entry, const char *type);

member *key_find_member(const key *entry, byte_string text);
void key_insert_member(key *entry, byte_string text, int64_t score);
void key_remove_member(key *entry, member *item);

#endif
