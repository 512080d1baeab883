#include "lock/multi_lock.h"

#include "lock/acquire.h"
#include "lock/reference.h"
#include "lock/wait_group.h"
#include "util/list.h"

#include <assert.h>

/* More rollbacks would waste grants; fewer would let chains of waiting holders form. */
constexpr unsigned MAX_ROLLBACK_COUNT = 4;

/* Trying the names separately is cheaper if all are free, but otherwise blocks the free ones for a
 * round trip. So after a group has had to wait, this many multi-locks start as a group. */
constexpr uint8_t GROUP_START_COUNT = 8;

typedef struct name_state {
    const char *name;
    nxl_completion completion;
    nxl_multi_lock *multi_lock;
    bool is_in_round; /* The current round acquires it. */
} name_state;

struct nxl_multi_lock {
    nxl_lock_table *table;
    nxl_acquire_parameters parameters;
    nxl_hold_reference *references;
    nxl_completion *completion;
    nxl_completion *on_loss;
    nxl_time started_at;
    nxl_time deadline;
    enum : uint8_t {
        TRYING,  /* The round tries several names without waiting. */
        WAITING, /* The round waits for one name. */
        GROUPED, /* The round waits for all names, as parameters.group. */
        SUCCEEDED,
        FAILED,
        CANCELLED,
    } state;
    bool was_grouped;
    const name_state *busy_name; /* that caused the GROUPED round; or nullptr */
    unsigned rollback_count;
    size_t pending_count; /* acquires of the current round */
    size_t count;
    name_state names[]; /* sorted; followed by the text of the owner id and the names */
};

static void on_name_result(nxl_completion *completion);

static void prewake_waiter(nxl_completion *completion)
{
    nxl_completion_prewake_waiter(
        NXL_CONTAINER_OF(completion, name_state, completion)->multi_lock->completion);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const name_state *)a)->name, ((const name_state *)b)->name);
}

static size_t sort_and_deduplicate(name_state *names, size_t count)
{
    if (count > 1)
        qsort(names, count, sizeof *names, compare_names);
    size_t distinct_count = 1;
    for (size_t i = 1; i < count; i++)
        if (compare_names(&names[distinct_count - 1], &names[i]) != 0)
            names[distinct_count++] = names[i];
    return distinct_count;
}

nxl_multi_lock *nxl_multi_lock_create(nxl_lock_table *table, const char *const *names, size_t count,
                                      const nxl_acquire_parameters *parameters)
{
    size_t text_size = strlen(parameters->owner_id) + 1;
    for (size_t i = 0; i < count; i++)
        text_size += strlen(names[i]) + 1;
    nxl_multi_lock *self = malloc(sizeof *self + count * sizeof *self->names + text_size);
    if (!self)
        return nullptr;
    char *text = (char *)(self->names + count);
    *self = (nxl_multi_lock){.table = table, .parameters = *parameters};
    self->parameters.owner_id = text;
    text = stpcpy(text, parameters->owner_id) + 1;
    for (size_t i = 0; i < count; i++) {
        self->names[i] = (name_state){
            .name = text,
            .completion = {.on_complete = on_name_result, .prewake_waiter = prewake_waiter},
            .multi_lock = self};
        text = stpcpy(text, names[i]) + 1;
    }
    self->count = sort_and_deduplicate(self->names, count);
    return self;
}

size_t nxl_multi_lock_get_name_count(const nxl_multi_lock *multi_lock)
{
    return multi_lock->count;
}

size_t nxl_multi_lock_find_name(const nxl_multi_lock *multi_lock, const char *name)
{
    size_t index = 0;
    while (index + 1 < multi_lock->count && strcmp(multi_lock->names[index].name, name) != 0)
        index++;
    return index;
}

const char *nxl_multi_lock_get_name(const nxl_multi_lock *multi_lock, size_t index)
{
    return multi_lock->names[index].name;
}

const nxl_acquire_parameters *nxl_multi_lock_get_parameters(const nxl_multi_lock *multi_lock)
{
    return &multi_lock->parameters;
}

static size_t find_first_missing(const nxl_multi_lock *self)
{
    size_t index = 0;
    while (index < self->count && self->references[index].hold)
        index++;
    return index;
}

/* Acquires `busy_name` or, if that is nullptr, all missing names. */
static void acquire_names(nxl_multi_lock *self, const name_state *busy_name)
{
    assert(self->pending_count == 0);
    nxl_time deadline = self->state == TRYING ? self->table->context->now : self->deadline;
    for (size_t i = 0; i < self->count; i++) {
        name_state *name = &self->names[i];
        name->is_in_round = busy_name ? name == busy_name : !self->references[i].hold;
        if (!name->is_in_round)
            continue;
        self->pending_count++;
        nxl_completion_reset(&name->completion, 1);
        nxl_hold_acquire(self->table, name->name, &self->parameters, self->started_at, deadline,
                         &self->references[i], &name->completion);
    }
}

/* Waits for `busy_name` or, if that is nullptr, tries all missing names. */
static void start_round(nxl_multi_lock *self, const name_state *busy_name)
{
    self->state = busy_name || find_first_missing(self) + 1 == self->count ? WAITING : TRYING;
    acquire_names(self, busy_name);
}

/* Starts the only GROUPED round of this call, if that is possible. No name may be held. */
static bool try_start_group(nxl_multi_lock *self, const name_state *busy_name)
{
    if (self->was_grouped || self->table->context->now >= self->deadline ||
        !nxl_wait_group_is_eligible(self->table, &self->parameters.policy, self->count))
        return false;
    self->was_grouped = true;
    size_t names_size = 0;
    for (size_t i = 0; i < self->count; i++)
        names_size += strlen(self->names[i].name) + 1;
    self->parameters.group = nxl_wait_group_create(self->count, names_size);
    if (!self->parameters.group)
        return false;
    self->state = GROUPED;
    self->busy_name = busy_name;
    acquire_names(self, nullptr);
    return true;
}

/* After the first result of a GROUPED round, a name that still waits cannot be granted. */
static void cancel_group_members(nxl_multi_lock *self)
{
    for (size_t i = 0; i < self->count; i++) {
        const nxl_hold *hold = self->references[i].hold;
        if (hold && hold->state == NXL_HOLD_WAITING) {
            self->names[i].is_in_round = false;
            nxl_reference_roll_back(&self->references[i]);
        }
    }
}

static void roll_back_names(nxl_multi_lock *self, size_t first_index)
{
    for (size_t i = first_index; i < self->count; i++)
        nxl_reference_roll_back(&self->references[i]);
}

/* `failure` is nullptr on success. */
static void complete_acquire(nxl_multi_lock *self, nxl_completion *failure)
{
    nxl_context *context = self->table->context;
    if (failure) {
        roll_back_names(self, 0);
        nxl_completion_move_result(self->completion, failure);
    }
    self->state = failure ? FAILED : SUCCEEDED;
    if (!self->parameters.policy.attached_to_ticket)
        nxl_count_acquire(context, self->completion->status, self->started_at);
    nxl_completion_succeed(context, self->completion);
    /* After the completion, or on_lost could release the lock before the caller has received it. */
    for (size_t i = 0; !failure && self->on_loss && i < self->count; i++)
        nxl_reference_watch_loss(&self->references[i], self->on_loss);
}

static bool is_retryable(const nxl_completion *failure)
{
    return failure->status == NXL_BUSY || failure->status == NXL_UNAVAILABLE;
}

/* Returns a name whose failure is not retryable, else the first one that failed, else nullptr. */
static name_state *find_failed_name(nxl_multi_lock *self)
{
    name_state *failed_name = nullptr;
    for (size_t i = self->count; i-- > 0;) {
        name_state *name = &self->names[i];
        if (!name->is_in_round || name->completion.status == NXL_OK)
            continue;
        if (!is_retryable(&name->completion))
            return name;
        failed_name = name;
    }
    return failed_name;
}

/* A name can be lost while another is pending. Returns whether any was. */
static bool roll_back_lost_names(nxl_multi_lock *self, nxl_error *message)
{
    bool has_lost_name = false;
    for (size_t i = 0; i < self->count; i++) {
        nxl_hold_reference *reference = &self->references[i];
        if (!reference->hold ||
            (self->names[i].is_in_round && nxl_reference_get_remaining_time(reference)))
            continue;
        if (nxl_reference_get_loss(reference, message) != NXL_LOSS_NONE) {
            nxl_reference_roll_back(reference);
            has_lost_name = true;
        }
    }
    return has_lost_name;
}

static void fail_acquire(nxl_multi_lock *self, nxl_status status, const char *message)
{
    complete_acquire(self, &(nxl_completion){.status = status, .message = strdup(message)});
}

/* Frees the group. Returns true if it has started another round, to acquire the names separately.
 */
static bool finish_group(nxl_multi_lock *self)
{
    nxl_wait_group *group = self->parameters.group;
    bool was_queued = group->was_queued;
    /* A name that was re-entered leaves the group incomplete without a failure. */
    bool needs_fallback = self->state == GROUPED && find_first_missing(self) < self->count &&
                          (group->needs_fallback || !find_failed_name(self));
    free(group);
    self->parameters.group = nullptr;
    if (was_queued)
        self->table->group_start_count = GROUP_START_COUNT;
    else if (needs_fallback)
        self->table->group_start_count = 0;
    if (needs_fallback) {
        roll_back_names(self, 0);
        start_round(self, was_queued ? nullptr : self->busy_name);
    }
    return needs_fallback;
}

static void evaluate_round(nxl_multi_lock *self)
{
    if (self->parameters.group && finish_group(self))
        return;
    if (self->state == CANCELLED) {
        fail_acquire(self, NXL_CANCELLED, "the call was cancelled");
        return;
    }
    nxl_error loss_message;
    name_state *failed_name = find_failed_name(self);
    bool has_lost_name = roll_back_lost_names(self, &loss_message);
    bool has_timed_out = self->table->context->now >= self->deadline;
    if (!failed_name && has_lost_name && has_timed_out) {
        fail_acquire(self, NXL_UNAVAILABLE, loss_message.text);
    } else if (failed_name && (self->state != TRYING || has_timed_out ||
                               !is_retryable(&failed_name->completion))) {
        complete_acquire(self, &failed_name->completion);
    } else if (failed_name) {
        bool rolls_back_all = self->rollback_count < MAX_ROLLBACK_COUNT;
        self->rollback_count += rolls_back_all;
        roll_back_names(self, rolls_back_all ? 0 : (size_t)(failed_name - self->names));
        if (!rolls_back_all || !try_start_group(self, failed_name))
            start_round(self, failed_name);
    } else if (find_first_missing(self) < self->count) {
        start_round(self, nullptr);
    } else {
        complete_acquire(self, nullptr);
    }
}

static void on_name_result(nxl_completion *completion)
{
    const name_state *name = NXL_CONTAINER_OF(completion, name_state, completion);
    nxl_multi_lock *self = name->multi_lock;
    nxl_hold *hold = self->references[name - self->names].hold;
    if (hold && self->parameters.policy.is_reentrant)
        nxl_hold_admit_owner_waiters(hold);
    if (self->state == GROUPED)
        cancel_group_members(self);
    if (--self->pending_count == 0)
        evaluate_round(self);
}

void nxl_multi_lock_start(nxl_multi_lock *multi_lock, nxl_hold_reference *references,
                          int64_t wait_ms, nxl_completion *completion, nxl_completion *on_loss)
{
    multi_lock->references = references;
    multi_lock->completion = completion;
    multi_lock->on_loss = on_loss;
    multi_lock->started_at = multi_lock->table->context->now;
    multi_lock->deadline = nxl_add_ms(multi_lock->started_at, wait_ms);
    if (multi_lock->table->group_start_count && try_start_group(multi_lock, nullptr))
        multi_lock->table->group_start_count--;
    else
        start_round(multi_lock, nullptr);
}

void nxl_multi_lock_cancel(nxl_multi_lock *multi_lock)
{
    multi_lock->state = CANCELLED;
    if (multi_lock->references)
        roll_back_names(multi_lock, 0);
}

bool nxl_multi_lock_finish(nxl_multi_lock *multi_lock)
{
    assert(multi_lock->pending_count == 0);
    bool has_succeeded = multi_lock->state == SUCCEEDED;
    for (size_t i = 0; i < multi_lock->count; i++)
        nxl_completion_clear_result(&multi_lock->names[i].completion);
    free(multi_lock);
    return has_succeeded;
}
