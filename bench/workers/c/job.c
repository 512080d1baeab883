#include "job.h"

#include "support.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

constexpr size_t NUMBER_SIZE = sizeof "-9223372036854775808";

struct job job_get_defaults()
{
    return (struct job){.lock = "nxlock",
                        .mode = "threads",
                        .name_prefix = "bench:",
                        .name_sequence_prefix = "",
                        .log_path = "/dev/null",
                        .concurrency = 1,
                        .name_count = INT64_MAX,
                        .names_per_lock = 1,
                        .seconds = 5};
}

void job_parse_setting(struct job *job, char *setting)
{
    const struct {
        const char *key;
        const char **text;
        int64_t *number;
    } fields[] = {
        {"lock", &job->lock, nullptr},
        {"url", &job->url, nullptr},
        {"mode", &job->mode, nullptr},
        {"name_prefix", &job->name_prefix, nullptr},
        {"name_sequence_prefix", &job->name_sequence_prefix, nullptr},
        {"log_path", &job->log_path, nullptr},
        {"concurrency", nullptr, &job->concurrency},
        {"first_slot", nullptr, &job->first_slot},
        {"name_count", nullptr, &job->name_count},
        {"names_per_lock", nullptr, &job->names_per_lock},
        {"name_stride", nullptr, &job->name_stride},
        {"shared", nullptr, &job->shared},
        {"permits", nullptr, &job->permits},
        {"weight", nullptr, &job->weight},
        {"write_every", nullptr, &job->write_every},
        {"hold_us", nullptr, &job->hold_us},
        {"think_us", nullptr, &job->think_us},
        {"poll_ms", nullptr, &job->poll_ms},
        {"lease_ms", nullptr, &job->lease_ms},
        {"wait_ms", nullptr, &job->wait_ms},
        {"expect_timeouts", nullptr, &job->expect_timeouts},
        {"value_size", nullptr, &job->value_size},
        {"held_count", nullptr, &job->held_count},
        {"waiter_count", nullptr, &job->waiter_count},
        {"cluster", nullptr, &job->cluster},
        {"seconds", nullptr, &job->seconds},
    };
    const char *key = strsep(&setting, "=");
    for (size_t i = 0; setting && i < sizeof fields / sizeof *fields; i++) {
        if (strcmp(key, fields[i].key) != 0)
            continue;
        if (fields[i].text)
            *fields[i].text = setting;
        if (fields[i].number)
            *fields[i].number = parse_number(setting);
        return;
    }
    errx(2, "unknown key or missing value in setting '%s'; see bench/README.md", key);
}

void job_set_name_number(const struct job *job, char *name, int64_t number)
{
    (void)snprintf(name + strlen(job->name_prefix), NUMBER_SIZE, "%" PRId64, number);
}

char *job_format_name(const struct job *job, int64_t index)
{
    size_t prefix_size = strlen(job->name_prefix) + 1;
    char *name = allocate_or_exit(1, prefix_size + NUMBER_SIZE);
    memcpy(name, job->name_prefix, prefix_size);
    job_set_name_number(job, name, index % job->name_count);
    return name;
}

int64_t job_get_remaining_ms(const struct job *job)
{
    int64_t remaining_ns = job->deadline_ns - get_time_ns();
    return remaining_ns > 0 ? (remaining_ns + NS_PER_MS - 1) / NS_PER_MS : 0;
}
