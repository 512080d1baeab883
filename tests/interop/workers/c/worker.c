/* The nxlock worker. ../../harness.py documents the protocol. */
#include <nxlock.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static nxl_client *client;
static nxl_lock *lock;

static const char *read_word(char **line)
{
    const char *word = strsep(line, " \n");
    return word ? word : "";
}

static nxl_status execute_acquire(char *line)
{
    const char *kind = read_word(&line);
    const char *name = read_word(&line);
    int64_t wait_ms = strtoll(read_word(&line), nullptr, 10);
    nxl_options options = NXL_OPTIONS_INIT;
    options.lease_ms = strtoll(read_word(&line), nullptr, 10);
    options.shared = strcmp(kind, "shared") == 0;
    options.heal = strcmp(kind, "heal") == 0;
    return nxl_acquire(client, name, wait_ms, &options, &lock);
}

static nxl_status execute_command(char *line)
{
    const char *command = read_word(&line);
    if (strcmp(command, "acquire") == 0)
        return execute_acquire(line);
    if (strcmp(command, "downgrade") == 0)
        return nxl_downgrade(lock);
    if (strcmp(command, "held") == 0)
        return nxl_is_held(lock) ? NXL_OK : NXL_LOST;
    if (strcmp(command, "release") != 0)
        errx(1, "unknown command: %s", command);
    nxl_status status = nxl_release(lock);
    lock = nullptr;
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(1, "usage: worker URL");
    if (nxl_client_open(argv[1], &client) != NXL_OK)
        errx(1, "%s", nxl_last_error());
    char line[2 * NXL_NAME_MAX];
    while (fgets(line, sizeof line, stdin)) {
        nxl_status status = execute_command(line);
        if (status == NXL_OK)
            printf("ok %llu\n", lock ? (unsigned long long)nxl_fence(lock) : 0);
        else
            printf("%s %s\n", nxl_status_name(status), nxl_last_error());
        (void)fflush(stdout);
    }
    nxl_release(lock);
    nxl_client_close(client);
    return 0;
}
