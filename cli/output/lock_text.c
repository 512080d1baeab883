#include "output/lock_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static constexpr size_t FOREIGN_OWNER_DISPLAY_SIZE = 48;

short_text lock_text_format_kind(const nxl_state *lock)
{
    short_text out;
    if (lock->kind == NXL_KIND_SEMAPHORE)
        (void)snprintf(out.text, sizeof out.text, "semaphore %d/%d", lock->used_permits,
                       lock->permits);
    else
        stpcpy(out.text, nxl_kind_name(lock->kind));
    return out;
}

const char *lock_text_format_participant(escaped_text *out, const nxl_party *participant)
{
    if (participant->kind == NXL_KIND_FOREIGN && !participant->owner_size)
        return text_escape(out, "?");
    if (participant->kind == NXL_KIND_FOREIGN)
        return nxl_escape(out->text, FOREIGN_OWNER_DISPLAY_SIZE, participant->owner,
                          participant->owner_size);
    return text_format_process(out, participant->host, participant->pid);
}

bool lock_text_lacks_quorum(const nxl_state *lock, const nxl_party *holder)
{
    return holder->servers + lock->servers - lock->answered <= lock->servers / 2;
}

void lock_text_print_field(const char *title, text_color color, const char *value)
{
    printf("%-15s", title);
    text_print(color, value);
    printf("\n");
}

static void print_identity(const nxl_party *holder)
{
    escaped_text text;
    short_text number;
    lock_text_print_field("  host", COLOR_PLAIN, text_escape(&text, holder->host));
    (void)snprintf(number.text, sizeof number.text, "%d", holder->pid);
    lock_text_print_field("  pid", COLOR_PLAIN, number.text);
    if (*holder->program)
        lock_text_print_field("  program", COLOR_PLAIN, text_escape(&text, holder->program));
    if (*holder->label)
        lock_text_print_field("  label", COLOR_PLAIN, text_escape(&text, holder->label));
    if (holder->weight > 1) {
        (void)snprintf(number.text, sizeof number.text, "%d", holder->weight);
        lock_text_print_field("  weight", COLOR_PLAIN, number.text);
    }
    (void)snprintf(number.text, sizeof number.text, "%" PRIu64, holder->fence);
    lock_text_print_field("  fence", COLOR_PLAIN, number.text);
    lock_text_print_field("  age", COLOR_PLAIN, text_format_duration(holder->age_ms).text);
}

void lock_text_print_holder(const char *title, const nxl_state *lock, const nxl_party *holder)
{
    escaped_text text;
    lock_text_print_field(title, COLOR_BOLD,
                          holder->owner_size ? text_escape_owner(&text, holder)
                                             : "(a key with no owner)");
    if (holder->kind == NXL_KIND_FOREIGN)
        lock_text_print_field("  foreign", COLOR_YELLOW,
                              "not an nxlock client: it cannot be revoked");
    else
        print_identity(holder);
    if (holder->left_ms == NXL_FOREVER)
        lock_text_print_field("  lease left", COLOR_RED, "never expires");
    else
        lock_text_print_field(holder->kind == NXL_KIND_DONE ? "  stays done" : "  lease left",
                              COLOR_PLAIN, text_format_duration(holder->left_ms).text);
    if (holder->broken)
        lock_text_print_field("  broken", COLOR_YELLOW, "revoked; ends on release or lease expiry");
    if (lock->servers > 1) {
        bool lacks_quorum = lock_text_lacks_quorum(lock, holder);
        (void)snprintf(text.text, sizeof text.text, "%d of %d%s", holder->servers, lock->servers,
                       lacks_quorum ? ": no majority, so it does not hold the lock" : "");
        lock_text_print_field("  on servers", lacks_quorum ? COLOR_YELLOW : COLOR_PLAIN, text.text);
    }
}

void lock_text_print_restart_delay(const char *title, const char *epoch_state, int64_t delay_ms)
{
    static const struct {
        const char *state;
        const char *suffix;
    } DESCRIPTIONS[] = {
        {"delayed", " left"},
        {"not_started", ", from the next lock request"},
        {"awaiting_replicas", ", once enough replicas have acknowledged the epoch"},
        {"suspect", " left, or until the primary's replicas return"},
    };
    for (size_t i = 0; epoch_state && i < sizeof DESCRIPTIONS / sizeof *DESCRIPTIONS; i++) {
        if (strcmp(epoch_state, DESCRIPTIONS[i].state) != 0)
            continue;
        char text[128];
        (void)snprintf(text, sizeof text, "%s%s", text_format_duration(delay_ms).text,
                       DESCRIPTIONS[i].suffix);
        lock_text_print_field(title, COLOR_YELLOW, text);
    }
}
