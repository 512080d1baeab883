#include "model/keyspace.h"

#include <stdlib.h>
#include <string.h>

key *keyspace_find(const keyspace *space, byte_string name, int64_t now_ms)
{
    for (key *entry = space->keys; entry; entry = entry->next)
        if (entry->length == name.length && memcmp(entry->name, name.text, name.length) == 0)
            return now_ms > entry->expires_ms ? nullptr : entry;
    return nullptr;
}

key *keyspace_add(keyspace *space, byte_string name, bool is_sorted_set)
{
    key *old = keyspace_find(space, name, INT64_MIN);
    if (old)
        keyspace_delete(space, old);
    key *entry = allocate_zeroed(sizeof *entry + name.length + 1);
    *entry = (key){.is_sorted_set = is_sorted_set, .expires_ms = NXL_NEVER, .length = name.length};
    memcpy(entry->name, name.text, name.length);
    DL_APPEND(space->keys, entry);
    return entry;
}

static void key_free(key *entry)
{
    member *item = nullptr;
    member *next = nullptr;
    DL_FOREACH_SAFE (entry->members, item, next)
        free(item);
    free(entry);
}

void keyspace_delete(keyspace *space, key *entry)
{
    DL_DELETE(space->keys, entry);
    key_free(entry);
}

void keyspace_clear(keyspace *space)
{
    key *entry = nullptr;
    key *next = nullptr;
    DL_FOREACH_SAFE (space->keys, entry, next)
        key_free(entry);
    space->keys = nullptr;
}

void keyspace_copy_key(keyspace *to, const key *from)
{
    key *copy = keyspace_add(to, (byte_string){from->name, from->length}, from->is_sorted_set);
    copy->expires_ms = from->expires_ms;
    for (const member *item = from->members; item; item = item->next)
        key_insert_member(copy, (byte_string){item->text, item->length}, item->score);
}

void keyspace_copy(keyspace *to, const keyspace *from)
{
    keyspace_clear(to);
    for (const key *entry = from->keys; entry; entry = entry->next)
        keyspace_copy_key(to, entry);
}

const char *key_get_display_name(const key *entry)
{
    size_t visible = strlen(entry->name);
    return entry->name + (visible < entry->length ? visible + 1 : 0);
}

bool key_is_auxiliary(const key *entry, const char *type)
{
    const char *tag_end = memchr(entry->name, '}', entry->length);
    return tag_end && strncmp(tag_end + 1, type, strlen(type)) == 0;
}

member *key_find_member(const key *entry, byte_string text)
{
    for (member *item = entry ? entry->members : nullptr; item; item = item->next)
        if (item->length == text.length && memcmp(item->text, text.text, text.length) == 0)
            return item;
    return nullptr;
}

static int compare_members(const member *a, const member *b)
{
    if (a->score != b->score)
        return a->score < b->score ? -1 : 1;
    return memcmp(a->text, b->text, (a->length < b->length ? a->length : b->length) + 1);
}

void key_insert_member(key *entry, byte_string text, int64_t score)
{
    member *item = allocate_zeroed(sizeof *item + text.length + 1);
    *item = (member){.score = score, .length = text.length};
    memcpy(item->text, text.text, text.length);
    DL_INSERT_INORDER(entry->members, item, compare_members);
}

void key_remove_member(key *entry, member *item)
{
    DL_DELETE(entry->members, item);
    free(item);
}
