nxlock(3)

# NAME

nxlock - distributed locks on Redis, for C and C\+\+

# SYNOPSIS

```
#include <nxlock.h>
```

Compile and link with *pkg-config --cflags --libs nxlock*. In CMake, use
*find_package(nxlock)* and the target *nxlock::nxlock*.

# DESCRIPTION

A lock has a name and a lease, which the library renews until the lock is
released. Waiters are served in order of arrival. A holder that is disconnected is notified
before anyone else is granted the lock, and each hold has a rising number, its
_fence_, by which a store can refuse a holder that was paused.

This page is an index of the calls. The contract of each, with its results, ownership
and threads, is at its declaration in _nxlock.h_.

Calls are thread-safe and copy their arguments. Times are in milliseconds; a wait
of 0 tries once, and *NXL_FOREVER* has no limit. Options start from their
initializer, such as *NXL_OPTIONS_INIT*, and may be NULL. The library never prints,
exits or installs a signal handler. After *fork*(2), the child holds no lock and
opens a client of its own.

## Clients

*nxl_client_open*(), *nxl_client_open_with*(), *nxl_client_open_quorum*()
	Connect to one server, a Cluster, Sentinel or a quorum. One client serves a
	whole process. Its options have the log, event and credentials callbacks.

*nxl_credentials_set*()
	Return a password or token from the credentials callback.

*nxl_client_close*(), *nxl_client_interrupt*()
	Release everything and disconnect; or end all waits, from a signal handler too.

*nxl_cancel_token_create*(), *nxl_cancel_token_cancel*(), *nxl_cancel_token_destroy*()
	End the waits that use a token, from any thread or a signal handler.

*nxl_client_await_releases*()
	Before exiting, wait for the releases and commits that are being retried.

*nxl_client_counters*(), *nxl_client_trust_ms*()
	Totals for metrics; the validity time of one renewal.

## Locks

*nxl_acquire*(), *nxl_acquire_all*()
	Acquire one name, or all of several. Options make the lock shared, reentrant or a
	semaphore, and set the lease and the *on_lost* callback. With *retain_ms*, the
	client keeps a released exclusive lock until someone else asks for it, and
	acquires it again without a request.

*nxl_release*(), *nxl_release_nowait*()
	End the hold and free the handle. A lost lock must be released too.

*nxl_downgrade*()
	Turn a writer into a reader.

*nxl_extend*(), *nxl_set_label*()
	Extend a fixed lease; change the holder's label.

*nxl_reentry_count*()
	The number of handles on a reentrant hold.

*nxl_is_held*(), *nxl_remaining_ms*(), *nxl_lock_loss*()
	Whether the hold is valid, for how long, and why it has ended.

*nxl_recover*()
	After an outage, get a lost hold back if nobody else can have had the lock.

*nxl_fence*(), *nxl_fence_of*()
	The fencing token to send with each write.

## Tickets

A ticket is a lock that belongs to an id instead of a process, and is not renewed.

*nxl_ticket_acquire*(), *nxl_ticket_extend*(), *nxl_ticket_release*()
	Get an id, and use it from any process.

*nxl_ticket_hold*(), *nxl_ticket_fence*(), *nxl_ticket_get_lease_ms*()
	Have a ticket renewed and watched for a while; read its fence and lease.

## Recipes

*nxl_once_begin*(), *nxl_once_begin_tick*(), *nxl_once_commit*()
	Do a piece of work once in a window, or once a tick, across all hosts.

*nxl_cached*(), *nxl_cached_get*(), *nxl_cached_put*(), *nxl_cached_invalidate*()
	Keep a value that one caller refills for everybody.

*nxl_update*(), *nxl_update_with*()
	Read, change and write a key without a lock, starting again after a conflict.

*nxl_fenced_set*(), *nxl_fenced_get*(), *nxl_fenced_delete*()
	Use a key that refuses lower fences.

*nxl_draft_set*(), *nxl_draft_set_ttl*(), *nxl_draft_delete*(), *nxl_value_free*()
	Say what a fill or an update writes; free a value that was read.

## Event loops

*nxl_client_fd*(), *nxl_client_dispatch*()
	Watch the descriptor, and run the callbacks that are due.

*nxl_cancel*()
	Cancel a request. Its callback still runs.

These take a callback instead of blocking: *nxl_acquire_async*(),
*nxl_acquire_all_async*(), *nxl_release_async*(), *nxl_downgrade_async*(),
*nxl_extend_async*(), *nxl_set_label_async*(), *nxl_ticket_acquire_async*(),
*nxl_ticket_extend_async*(), *nxl_ticket_release_async*(), *nxl_ticket_hold_async*(),
*nxl_update_async*(), *nxl_fenced_set_async*(), *nxl_fenced_get_async*(),
*nxl_fenced_delete_async*(),
*nxl_once_begin_async*(), *nxl_once_begin_tick_async*(), *nxl_once_commit_async*(),
*nxl_cached_get_async*(), *nxl_cached_put_async*() and
*nxl_cached_invalidate_async*().

## Language bindings

*nxl_capture_failure*()
	Get a call's error and busy time without reading thread-local state.

*nxl_call_with_wait_callback*()
	Run a runtime's signal handlers on a thread that waits in a blocking call.

*nxl_lock_ref*(), *nxl_lock_unref*()
	Keep a handle usable while another thread releases it.

*nxl_client_try_close*()
	Close a client, or fail if called from one of its callbacks.

## Inspection

*nxl_inspect*(), *nxl_list*(), *nxl_state_free*(), *nxl_kind_name*()
	See the holders and waiters of one lock, or of all.

*nxl_watch_holder*(), *nxl_watch_holder_async*(), *nxl_watch_stop*()
	Run a callback with the current holder, and on each change.

*nxl_history_get*(), *nxl_history_free*(), *nxl_outcome_name*()
	Read the latest runs of a name.

*nxl_recorder_create*(), *nxl_recorder_write*(), *nxl_recorder_destroy*()
	Record a run.

*nxl_break*()
	Revoke a hold.

*nxl_doctor*(), *nxl_report_free*(), *nxl_acl_line*()
	Check a deployment; get the ACL command for a user.

## Text

*nxl_parse_time*(), *nxl_escape*(), *nxl_version*()
	Read a time such as *30s*; make a name safe to print; the library's version.

# RETURN VALUE

A call that can fail returns an *nxl_status*, which is *NXL_OK* (0) on success.
Most callers tell three failures apart: *NXL_BUSY* when someone else has the lock,
*NXL_UNAVAILABLE* when the server cannot serve the request, and *NXL_LOST* when the hold had
ended. An outage is never reported as busy.

*nxl_last_error*(), *nxl_status_name*()
	This thread's last failure as a sentence; a status as a word.

*nxl_last_denial*()
	Whether the credentials, a permission or a certificate denied an open.

*nxl_last_busy_ms*()
	How long the hold that blocked the acquire had left.

# ENVIRONMENT

*NXLOCK_URL*, *REDIS_URL*
	The server, when the URL is NULL.

*REDISCLI_AUTH*
	The password, when the URL has none.

# EXAMPLES

```
#include <err.h>
#include <inttypes.h>
#include <nxlock.h>
#include <stdio.h>

int main(void)
{
    nxl_client *client;
    nxl_lock *lock;
    if (nxl_client_open(NULL, &client) != NXL_OK ||
        nxl_acquire(client, "report", 2000, NULL, &lock) != NXL_OK)
        errx(1, "%s", nxl_last_error());

    printf("working, with fence %" PRIu64 "\\n", nxl_fence(lock));

    if (nxl_release(lock) == NXL_LOST)
        warnx("%s", nxl_last_error());
    nxl_client_close(client);
}
```

# SEE ALSO

*nxlock*(1)
