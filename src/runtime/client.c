#include "runtime/client.h"

#include "lock/shutdown.h"

#include <stdlib.h>

void nxl_client_ref(nxl_client *client)
{
    atomic_fetch_add(&client->reference_count, 1);
}

void nxl_client_unref(nxl_client *client)
{
    if (atomic_fetch_sub(&client->reference_count, 1) != 1)
        return;
    nxl_core_destroy(&client->core);
    nxl_url_free(&client->url);
    pthread_cond_destroy(&client->state_changed);
    pthread_mutex_destroy(&client->mutex);
    nxl_fork_detector_free(client->fork_detector);
    free(client);
}

bool nxl_client_is_inherited(const nxl_client *client)
{
    return nxl_is_forked_child(client->fork_detector);
}

void nxl_client_lock(nxl_client *client)
{
    pthread_mutex_lock(&client->mutex);
    client->core.context.now = nxl_read_clock();
}

void nxl_client_unlock(nxl_client *client)
{
    nxl_wake_list wakeups;
    nxl_parking_collect_wakeups(&client->parking, &wakeups);
    pthread_mutex_unlock(&client->mutex);
    nxl_parking_wake_threads(&client->parking, &wakeups);
}

nxl_address_text nxl_client_get_server_name(nxl_client *client)
{
    pthread_mutex_lock(&client->mutex);
    nxl_address_text server = client->core.context.server;
    nxl_client_unlock(client);
    return server;
}

void nxl_client_interrupt(nxl_client *client)
{
    if (!client || nxl_client_is_inherited(client))
        return;
    /* As soon as is_interrupted is set, another thread may return from its wait and close the
     * client. Closing waits for interrupter_count before it frees the poller. */
    atomic_fetch_add(&client->interrupter_count, 1);
    atomic_store(&client->is_interrupted, true);
    if (!atomic_load(&client->is_closed))
        nxl_poller_wake_background(client->poller);
    atomic_fetch_sub(&client->interrupter_count, 1);
}

void nxl_client_apply_interrupt(nxl_client *client)
{
    if (atomic_load(&client->is_interrupted) && !client->core.lock_table.is_interrupted)
        nxl_lock_table_interrupt(&client->core.lock_table);
}
