#include "eviction.h"

#include "checkers.h"
#include "deployment.h"
#include "faults.h"
#include "protocol/constants.h"

#include <assert.h>

/* How long scripts may use the previous policy, allowing for a slow clock. */
constexpr nxl_time POLICY_CACHE_TIME = NXL_EPOCH_CACHE_US * 102 / 100;

static size_t mean_scripts_per_eviction;                /* 0 unless the servers evict steadily */
static nxl_time policy_ended_at[EVICTION_POLICY_COUNT]; /* -1 if it was never in effect */
static nxl_time eviction_resumes_at;
static bool has_changed_to_all_keys;

static void set_policy(eviction_policy policy)
{
    TRACE("config", "maxmemory-policy is %s", EVICTION_POLICY_NAMES[policy]);
    policy_ended_at[policy] = NXL_NEVER;
    for (size_t i = 0; i < server_count; i++)
        servers[i].eviction_policy = policy;
}

/* A Cluster must reject allkeys-*, which requires INFO. */
static eviction_policy choose_evicting_policy()
{
    bool is_cluster = config.deployment == &CLUSTER;
    bool permits_all_keys = !(is_cluster && servers->denies_info);
    return permits_all_keys && random_one_in(is_cluster ? 16 : 3) ? EVICT_ALL_KEYS
                                                                  : EVICT_VOLATILE_KEYS;
}

void eviction_init()
{
    for (size_t i = 0; i < EVICTION_POLICY_COUNT; i++)
        policy_ended_at[i] = -1;
    eviction_resumes_at = 0;
    has_changed_to_all_keys = false;
    bool is_nearly_full =
        random_one_in(config.scenario->faults >> FAULT_CHANGE_POLICY & 1 ? 2 : 32);
    for (size_t i = 0; i < server_count; i++)
        servers[i].is_nearly_full = is_nearly_full;
    bool must_evict = config.scenario->evicts_steadily;
    set_policy(must_evict || random_one_in(4) ? choose_evicting_policy() : EVICT_NOTHING);
    mean_scripts_per_eviction =
        must_evict || random_one_in(2) ? (size_t)random_log_uniform(1, 16) : 0;
}

static bool is_evictable(const server *host, const key *entry)
{
    return entry->expires_ms >= server_get_time_ms(host) &&
           (entry->expires_ms != NXL_NEVER ||
            (host->eviction_policy == EVICT_ALL_KEYS && faults_may_lose_state()));
}

static bool evict_random_key(server *host)
{
    if (host->eviction_policy == EVICT_NOTHING || host->primary || host->is_replaced ||
        simulation.now < eviction_resumes_at)
        return false;
    key *picked = nullptr;
    size_t candidate_count = 0;
    for (key *entry = host->data.keys; entry; entry = entry->next)
        if (is_evictable(host, entry) && random_one_in(++candidate_count))
            picked = entry;
    if (!picked)
        return false;
    TRACE(host->name, "evicts %s", key_get_display_name(picked));
    statistics.evictions++;
    host->evicted_at = simulation.now;
    host->evicted_count++;
    if (key_is_auxiliary(picked, "queue:"))
        checker_on_queue_loss();
    else if (picked->expires_ms == NXL_NEVER) {
        deployment_record_data_loss(host);
        faults_on_state_loss();
    }
    keyspace_delete(&host->data, picked);
    return true;
}

void evict_steadily(server *host)
{
    if (mean_scripts_per_eviction && simulation.now < config.faults_end_at &&
        random_one_in(mean_scripts_per_eviction))
        evict_random_key(host);
}

bool evict_in_burst(server *host)
{
    bool has_evicted = evict_random_key(host);
    while (!random_one_in(8) && evict_random_key(host))
        continue;
    return has_evicted;
}

/* A script caches the policy, unless the server is nearly full and does not evict. Otherwise, as
 * the limits state, eviction is safe only from when that cache has expired. An allkeys-* policy
 * that no script has seen is not detected either. */
bool change_eviction_policy()
{
    eviction_policy old_policy = servers->eviction_policy;
    assert(old_policy < EVICTION_POLICY_COUNT);
    eviction_policy policy =
        old_policy && random_one_in(2) ? EVICT_NOTHING : choose_evicting_policy();
    if (policy == old_policy || (policy < old_policy && has_changed_to_all_keys))
        return false;
    policy_ended_at[old_policy] = simulation.now + POLICY_CACHE_TIME;
    bool is_cached = old_policy != EVICT_NOTHING || !servers->is_nearly_full;
    eviction_resumes_at =
        nxl_max(eviction_resumes_at, simulation.now + (is_cached ? POLICY_CACHE_TIME : 0));
    has_changed_to_all_keys |= policy == EVICT_ALL_KEYS;
    set_policy(policy);
    /* Records from before the change are not protected against the new policy. */
    for (size_t i = 0; i < server_count && (policy > old_policy || old_policy == EVICT_ALL_KEYS);
         i++) {
        deployment_record_data_loss(&servers[i]);
        servers[i].data_lost_at = eviction_resumes_at;
    }
    return true;
}

bool was_policy_in_effect(eviction_policy policy, nxl_time start)
{
    return policy_ended_at[policy] >= start;
}
