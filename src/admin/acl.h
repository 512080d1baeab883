/* The Redis permissions that nxlock needs, and their formatting as ACL rules. */
#ifndef NXL_ADMIN_ACL_H
#define NXL_ADMIN_ACL_H

#include "config/url.h"

/* The feature that needs a permission. */
typedef enum nxl_feature : uint8_t {
    NXL_FEATURE_LOCKS,
    NXL_FEATURE_NOTIFICATIONS, /* Without it, waiters poll. */
    NXL_FEATURE_KEY_TRACKING,  /* Without it, waiters poll while another library holds the lock. */
    NXL_FEATURE_OTHER,
    NXL_FEATURE_COUNT
} nxl_feature;

/* Conditions under which a permission is needed. */
enum nxl_permission_condition : unsigned {
    NXL_IF_CLUSTER = 1 << 0,
    NXL_IF_REDISSON = 1 << 1,
    NXL_IF_REPLICAS = 1 << 2,
    NXL_IF_DATABASE = 1 << 3,
    NXL_IF_QUEUE = 1 << 4, /* any topology except quorum */
};

typedef struct nxl_permission {
    const char *rule;
    nxl_feature feature;
    unsigned conditions; /* nxl_permission_condition flags, all of which must hold */
    /* A side-effect-free command that needs the permission, or empty if there is none. "K" is a
     * placeholder for an unused key, "C" for an unused channel. */
    const char *probe[7];
} nxl_permission;

/* Terminated by an entry whose `rule` is null. */
extern const nxl_permission nxl_permissions[];

[[nodiscard]] bool nxl_is_permission_required(const nxl_permission *permission, const nxl_url *url,
                                              bool is_clustered);

/* Allows the channel that carries key-tracking invalidations. */
constexpr char NXL_INVALIDATION_CHANNEL_RULE[] = "&__redis__:invalidate";

/* A set of ACL rules, each preceded by a space. Zero-initialize it. */
typedef struct nxl_acl_rules {
    char text[NXL_ACL_LINE_SIZE - 256];
} nxl_acl_rules;

/* Each ignores a rule that the set already contains. */
void nxl_acl_rules_add(nxl_acl_rules *rules, const char *rule);
void nxl_acl_rules_add_keys(nxl_acl_rules *rules, const nxl_url *url);
void nxl_acl_rules_add_channels(nxl_acl_rules *rules, const nxl_url *url);

/* Formats the ACL SETUSER command that grants `rules` to `user` (null for the default user). */
void nxl_acl_rules_format_command(const nxl_acl_rules *rules, const char *user,
                                  char line[NXL_ACL_LINE_SIZE]);

#endif
