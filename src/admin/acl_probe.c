#include "admin/acl_probe.h"

#include "admin/acl.h"
#include "runtime/event_loop.h"

/* No command reveals support for ACL selectors to a user without administrative permissions. */
static constexpr int MIN_SELECTOR_VERSION = 700;

/* Redis reports only the first ACL violation, and checks the command before its keys and channels.
 * A pattern's state therefore stays unknown if every command that uses it is denied. */
typedef enum pattern_state : uint8_t { UNKNOWN, ALLOWED, DENIED } pattern_state;

/* The type of pattern that a command needs. */
enum argument_type : uint8_t { KEY, CHANNEL, NO_PATTERN };

typedef struct acl_probe {
    const nxl_deployment *deployment;
    const nxl_url *url;
    const nxl_primary *primary;
    nxl_key key;
    nxl_channel channel;
    nxl_acl_rules missing_rules;
    bool is_feature_denied[NXL_FEATURE_COUNT];
    nxl_acl_rules missing_commands[NO_PATTERN]; /* those that have a key, or a channel */
    pattern_state patterns[NO_PATTERN];
    bool was_channel_denied;   /* by the last subscription */
    bool lacks_sharded_pubsub; /* The server does not support sharded pub/sub. */
} acl_probe;

static void add_probe_command(const acl_probe *self, nxl_pipeline *pipeline,
                              const char *const *probe, size_t tag)
{
    const char *argv[sizeof nxl_permissions->probe / sizeof *probe] = {};
    nxl_primary target = *self->primary;
    for (size_t i = 0; probe[i]; i++) {
        argv[i] = probe[i];
        if (strcmp(probe[i], "K") == 0 || strcmp(probe[i], "C") == 0) {
            argv[i] = *probe[i] == 'K' ? self->key.text : self->channel.text;
            target.slot = nxl_compute_key_slot(argv[i]);
        }
    }
    nxl_pipeline_add_argv(pipeline, argv, &target, tag);
}

static enum argument_type get_argument_type(const nxl_permission *permission)
{
    for (const char *const *argument = permission->probe; *argument; argument++)
        if (strcmp(*argument, "K") == 0 || strcmp(*argument, "C") == 0)
            return **argument == 'K' ? KEY : CHANNEL;
    return *permission->probe ? NO_PATTERN : CHANNEL;
}

static void add_missing_command(acl_probe *self, const nxl_permission *permission)
{
    enum argument_type type = get_argument_type(permission);
    nxl_acl_rules_add(type == NO_PATTERN ? &self->missing_rules : &self->missing_commands[type],
                      permission->rule);
}

static void read_probe_results(acl_probe *self, const nxl_pipeline *pipeline)
{
    for (size_t i = 0; i < pipeline->count; i++) {
        const nxl_pipeline_entry *entry = &pipeline->entries[i];
        const nxl_permission *permission = &nxl_permissions[entry->tag];
        const char *message = nxl_completion_get_message(&entry->completion);
        enum argument_type type = get_argument_type(permission);
        if (entry->command.reply && type != NO_PATTERN && self->patterns[type] == UNKNOWN)
            self->patterns[type] = ALLOWED;
        if (nxl_is_unknown_command_error(message) && strcmp(permission->rule, "+spublish") == 0)
            self->lacks_sharded_pubsub = true;
        if (entry->completion.status != NXL_DENIED)
            continue;
        self->is_feature_denied[permission->feature] = true;
        if (type != NO_PATTERN && nxl_is_pattern_error(message))
            self->patterns[type] = DENIED;
        else
            add_missing_command(self, permission);
    }
}

/* Requires the client mutex. A new subscriber connection sends its subscriptions first, so a ready
 * connection with none unconfirmed has received every reply. */
static bool has_received_replies(const nxl_subscriber *subscriber)
{
    return subscriber->connection.state == NXL_CONNECTION_READY && !subscriber->unconfirmed;
}

static bool subscribe_to_grants(const acl_probe *self, nxl_subscriber *subscriber)
{
    bool is_clustered = self->deployment->is_clustered;
    return nxl_subscriber_subscribe(subscriber,
                                    is_clustered ? nxl_compute_key_slot(self->key.text) : 0,
                                    is_clustered && !self->lacks_sharded_pubsub);
}

/* Also true if HELLO is denied: the subscriber then has no client id for CLIENT TRACKING REDIRECT,
 * so a channel permission would not help. */
static bool subscribe_to_invalidations([[maybe_unused]] const acl_probe *self,
                                       nxl_subscriber *subscriber)
{
    return nxl_subscriber_subscribe_to_invalidations(subscriber) ||
           !subscriber->connection.handshake.server_info.client_id;
}

/* Polls `subscribe` until the server replies. Returns false if the subscription is rejected; a
 * timeout does not count as a rejection. */
static bool is_subscription_allowed(acl_probe *self,
                                    bool (*subscribe)(const acl_probe *, nxl_subscriber *))
{
    nxl_client *client = self->deployment->client;
    nxl_core *core = &client->core;
    for (nxl_time elapsed = 0; elapsed < self->url->timeout; elapsed += NXL_MS) {
        nxl_client_lock(client);
        nxl_node *node = nxl_node_pool_get_node(&core->pool, &self->primary->address);
        bool is_subscribed = !node || core->is_stopped || subscribe(self, &node->subscriber);
        bool has_result = is_subscribed || has_received_replies(&node->subscriber);
        self->was_channel_denied =
            has_result && !is_subscribed && node->subscriber.was_channel_denied;
        nxl_client_flush_and_unlock(client);
        if (has_result)
            return is_subscribed;
        nxl_sleep(NXL_MS);
    }
    return true;
}

static void probe_subscriptions(acl_probe *self)
{
    if (is_subscription_allowed(self, subscribe_to_grants)) {
        if (self->patterns[CHANNEL] == UNKNOWN)
            self->patterns[CHANNEL] = ALLOWED;
        if (!is_subscription_allowed(self, subscribe_to_invalidations) &&
            self->was_channel_denied) {
            self->is_feature_denied[NXL_FEATURE_KEY_TRACKING] = true;
            nxl_acl_rules_add(&self->missing_rules, NXL_INVALIDATION_CHANNEL_RULE);
        }
        return;
    }
    self->is_feature_denied[NXL_FEATURE_NOTIFICATIONS] = true;
    for (const nxl_permission *permission = nxl_permissions; permission->rule; permission++) {
        bool is_supported =
            !(self->lacks_sharded_pubsub && permission->conditions & NXL_IF_CLUSTER);
        if (!*permission->probe && is_supported &&
            nxl_is_permission_required(permission, self->url, self->deployment->is_clustered))
            add_missing_command(self, permission);
    }
    if (self->was_channel_denied)
        self->patterns[CHANNEL] = DENIED;
}

static void add_patterns(const acl_probe *self, enum argument_type type, nxl_acl_rules *rules)
{
    if (type == KEY)
        nxl_acl_rules_add_keys(rules, self->url);
    else
        nxl_acl_rules_add_channels(rules, self->url);
}

/* Adds the rules that involve patterns. ACL SETUSER rejects a pattern for a user that has ~* or &*,
 * so one whose state is unknown goes into a new selector with its commands. Without selectors it is
 * left out, and the function returns false. */
static bool add_pattern_rules(acl_probe *self, bool has_selectors)
{
    nxl_acl_rules selector = {};
    bool is_complete = true;
    for (enum argument_type type = KEY; type < NO_PATTERN; type++) {
        const char *commands = self->missing_commands[type].text;
        bool is_unknown = *commands && self->patterns[type] == UNKNOWN;
        nxl_acl_rules *target = is_unknown && has_selectors ? &selector : &self->missing_rules;
        if (*commands)
            nxl_acl_rules_add(target, commands + 1);
        if (target == &selector || self->patterns[type] == DENIED)
            add_patterns(self, type, target);
        is_complete &= !is_unknown || has_selectors;
    }
    if (*selector.text) {
        char rule[sizeof selector.text + sizeof "(resetchannels)"];
        stpcpy(stpcpy(stpcpy(rule, "(resetchannels"), selector.text), ")");
        nxl_acl_rules_add(&self->missing_rules, rule);
    }
    return is_complete;
}

/* The sockets are polled only while `outstanding_count` is nonzero, and a subscription has no
 * operation that would increment it. */
static void set_socket_polling(nxl_client *client, bool enabled)
{
    nxl_client_lock(client);
    size_t *outstanding_count = &client->core.context.outstanding_count;
    *outstanding_count = enabled ? *outstanding_count + 1 : *outstanding_count - 1;
    nxl_client_flush_and_unlock(client);
}

static void report_missing_permissions(nxl_report_builder *builder, const acl_probe *self,
                                       nxl_server_report *server)
{
    const char *rules = self->missing_rules.text;
    server->missing_rights = nxl_report_format_text(builder, "%s", *rules ? rules + 1 : "");
    if (*rules) {
        size_t member_index = self->primary->member ? self->primary->member - 1U : 0;
        char line[NXL_ACL_LINE_SIZE];
        nxl_client_lock(self->deployment->client); /* A credentials callback may change the user. */
        nxl_acl_rules_format_command(&self->missing_rules,
                                     nxl_url_get_member(self->url, member_index)->user, line);
        nxl_client_unlock(self->deployment->client);
        server->acl_line = nxl_report_format_text(builder, "%s", line);
    }
    if (self->is_feature_denied[NXL_FEATURE_LOCKS])
        nxl_report_set_lock_error(
            builder, NXL_DENIED,
            nxl_report_format_text(builder, "%s denies ACL permissions that locks require",
                                   server->address));
    if (self->is_feature_denied[NXL_FEATURE_NOTIFICATIONS])
        nxl_report_add_note(builder, server->address,
                            "denies pub/sub, so waiters poll: order is preserved, but latency is "
                            "higher, and a dead waiter can block the queue for a second");
    if (self->is_feature_denied[NXL_FEATURE_KEY_TRACKING])
        nxl_report_add_note(builder, server->address,
                            "denies key tracking, so waiters poll behind a foreign holder");
}

void nxl_probe_permissions(nxl_report_builder *builder, const nxl_deployment *deployment,
                           const nxl_primary *primary, const char *name, nxl_server_report *server)
{
    acl_probe self = {
        .deployment = deployment, .url = deployment->keyspace->url, .primary = primary};
    nxl_handshake handshake = nxl_deployment_get_handshake(deployment, primary);
    /* A probe would close the connection. */
    if (nxl_is_restricted_proxy(&handshake)) {
        server->missing_rights = "";
        return;
    }
    nxl_format_lock_key(deployment->keyspace, name, &self.key);
    nxl_keyspace_format_channel(deployment->keyspace, primary->slot, &self.channel);

    nxl_pipeline pipeline = {.client = deployment->client};
    for (size_t i = 0; nxl_permissions[i].rule; i++)
        if (*nxl_permissions[i].probe &&
            nxl_is_permission_required(&nxl_permissions[i], self.url, deployment->is_clustered))
            add_probe_command(&self, &pipeline, nxl_permissions[i].probe, i);
    builder->out_of_memory |= nxl_pipeline_await(&pipeline) != NXL_OK;
    read_probe_results(&self, &pipeline);
    nxl_pipeline_clear(&pipeline);
    if (!deployment->is_quorum) {
        set_socket_polling(deployment->client, true);
        probe_subscriptions(&self);
        set_socket_polling(deployment->client, false);
    }
    if (!add_pattern_rules(&self, handshake.server_info.version >= MIN_SELECTOR_VERSION))
        nxl_report_add_note(builder, server->address,
                            "may also deny keys or channels, which cannot be tested until the "
                            "missing commands are granted; run doctor again afterwards");
    report_missing_permissions(builder, &self, server);
}
