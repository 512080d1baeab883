nxlock(1)

# NAME

nxlock - distributed locks on Redis

# SYNOPSIS

*nxlock run* [_option_]... _name_ [*--*] _command_ [_arg_]...++
*nxlock run* [_option_]... _name_ *-c* _string_++
*nxlock once* (*--for* | *--every*) _time_ [_option_]... _name_ [*--*] _command_ [_arg_]...++
*nxlock cached* *--ttl* _time_ [_option_]... _name_ [*--*] _command_ [_arg_]...++
*nxlock acquire* [_option_]... *--lease* _time_ _name_++
*nxlock extend* *--lease* _time_ _name_ _id_++
*nxlock release* _name_ _id_++
*nxlock status* [*--json*] [*--watch* | *--ran-within* _time_] _name_++
*nxlock history* [*--json*] _name_++
*nxlock list* [*--json*] [*--watch*] [_pattern_]++
*nxlock break* [*--owner* _id_] [*--reason* _text_] [*--now* | *--expire* _time_] _name_++
*nxlock doctor* [*--json*]

# DESCRIPTION

*nxlock* does for several machines what *flock*(1) does for one. A lock has a
_name_ of 1 to 1024 bytes and a lease, so it expires if its holder dies.
Waiters are served in order of arrival.

A _time_ is seconds, fractions allowed, or has units: *250ms*, *30s*, *5m*,
*90min*, *1h30m*, *1d*, *1w*.

These options are accepted before or after any subcommand:

*--url* _url_
	The server, as in *redis://*[_user_*:*_password_*@*]_host_[*:*_port_][*/*_db_]
	or *unix://*_path_. Without it, *NXLOCK_URL* is read, then *REDIS_URL*. There
	is no default server. A password is removed from *ps*(1) as soon as it has
	been read; use the environment to keep it out altogether.

*--verbose*
	Log progress to standard error.

*-h*, *--help*; *-V*, *--version*
	Print help, with examples, or the version.

At its first use, and after a restart, flush or failover, a server grants no
locks for 10 seconds (the restart delay), since it may have lost the records of running holders. *nxlock* reports
this and waits, also with *-n*. For a development server, add *?restart_wait=0*
to the URL.

# RUN

Waits for the lock, runs the command, and releases the lock when the command has
exited. It renews the lease meanwhile. On a terminal it reports the holder that
it is waiting for; otherwise it prints only errors. Options go before _name_.

If the server does not confirm the release, *nxlock* reports it and retries for up
to 20s. The exit status is still the command's.

*-n*, *--nonblock*
	Fail immediately if the lock is busy.

*-w*, *--wait*, *--timeout* _time_
	Time out after _time_, and report the holder on standard error. The time
	includes connecting to a server that is down, busy or at *maxclients*. By
	default there is no limit, but a failure to connect exits 69 immediately.

*-E*, *--conflict-exit-code* _number_
	The exit status if the lock is busy, instead of 1.

*-x*, *-e*, *--exclusive*
	Acquire an exclusive lock. This is the default.

*-s*, *--shared*
	Acquire a shared lock, which excludes only exclusive holders.

*--permits* _number_
	Acquire one of _number_ semaphore permits. Waits for the release of every
	holder that passed another number.

*--weight* _number_
	With *--permits*, acquire _number_ permits, all or none. At most 1000.

*--also* _name_
	Acquire this name too, all or none. May be repeated, in any order, for up to
	1024 names in all. Losing one loses them all.

*--lease* _time_
	How long the lock outlives an *nxlock* that dies: 100ms to 30d, by default
	10s. It does not limit how long the command runs.

*--grace* _time_
	The time between the stop signal and KILL. By default a fifth of the validity
	time: the lease or the URL's *restart_wait*, whichever is shorter. When the
	lock is being lost or *nxlock* is killed, at most half the validity time
	applies. In a shutdown by signal all of it does, and the lease is renewed.

*--stop-signal* _signal_
	The signal that asks the command to exit, instead of TERM: a name such as
	*INT* or *SIGQUIT*, or a number. A TERM sent to *nxlock* is forwarded as this
	signal.

*--signal-target* *group*|*child*
	With *child*, only the command's own process gets forwarded signals and the
	stop signal, so that it can stop its workers. KILL always goes to every
	descendant. The default is *group*.

*--on-outage* *suspend*|*stop*
	What to do if renewal keeps failing. *suspend* stops the process tree until the
	server confirms that the lock is still held, and kills it if the lock is gone
	or the lease ends first. It is the default if the lease exceeds the validity
	time. *stop* terminates the tree.

*--min-hold* _time_
	Hold the lock for this long, even if the command exits sooner.

*--max-hold* _time_
	Terminate the command, and end the hold, within this time.

*--label* _text_
	Shown to waiters and by *status* and *list*. At most 128 bytes.

*--ticket* _id_
	Run under a lock from *acquire*: check it, renew it to its own lease while the
	command runs, and leave it held. A *release* meanwhile terminates the command
	before it admits the next holder.

*--history*
	Record the run; see *HISTORY*.

*--heal*
	If another client holds the lock with no TTL, set one. This has no effect
	under an empty prefix, where the key may be application data.

*-c*, *--command* _string_
	Run _string_ with *SHELL*, or else _/bin/sh_.

*-o*, *--close*
	Accepted as in *flock*(1). The command never inherits a descriptor of
	*nxlock*. *-F*, *-u* and locking a descriptor are rejected.

A *run* or *acquire* of a name that an ancestor *nxlock* process holds would
deadlock, so it exits 64 immediately. The exception is *run -s* inside *run -s*:
it uses the ancestor's hold and fence, and the ancestor releases after it.

## When the lock is lost

The process tree is the command and all its descendants, in any process group or
session. If *--max-hold* is near, or renewal keeps failing and the tree is not
suspended (see *--on-outage*), the tree gets the
stop signal *--grace* before the hold expires and KILL just before it does. If
the lock's key is deleted or has another owner, the tree gets KILL immediately.
*nxlock* exits 75.

A watchdog process, *nxl-watcher*, is the command's parent. It enforces the
deadline if *nxlock* is stopped, and terminates the tree if *nxlock* is killed.
If both are killed at once, or _/proc_ is not mounted, only the command's process
group is killed. A process of a user whom *nxlock* may not signal is not
terminated.

## Signals and the terminal

Every catchable signal that terminates a process by default is forwarded to the
command's process group, unless *nxlock* was started with it ignored. Before the
command has started, it terminates *nxlock*.

If the command is killed by a signal, or exits after a forwarded TERM, INT, HUP
or QUIT, the descendants that were not signaled get the stop signal. All have
*--grace* to exit and are then killed, and the lock is released when none is
left. Otherwise, its background processes keep running, without the lock.

Interactive commands, pipelines, Ctrl-C and Ctrl-Z work as usual. A suspended job
does not renew its lease: resume it in time, or it is terminated.

## systemd

If *NOTIFY_SOCKET* is set, an *nxlock* that has to wait reports *READY=1*, shows
the holder in *STATUS*, and sends watchdog keep-alives until the command starts.
It relays the command's own notifications, except *MAINPID*. If it does not have
to wait, readiness is left to the command.

# ONCE

Runs the command as *run* does, and marks _name_ done if it exits 0. While
_name_ is running or done, the command is skipped with exit status 0, or that
of *-E*. After a failure or a crash the next caller runs it. It takes
*--lease*, *--grace*, *--max-hold*, *--label*, *--heal*, *--stop-signal*,
*--signal-target*, *--on-outage*, *--history* and *-c* as *run* does.
The default lease is 1m, or
half of *--every* if that is shorter, but at least 1s.

With *-w* _time_ it waits for a running instance, and runs the command if that one
fails. If _time_ runs out, it exits 1, or with the status of *-E*.

If the server is unavailable at the start, it retries for 20s, or a quarter of
*--every* if that is shorter, and then exits 69. With *-n* it does not retry.

It requires one of these, with a _time_ of up to ten years:

*--for* _time_
	It stays done for _time_ after it has succeeded.

*--every* _time_
	It stays done to the end of the period in which it began. Periods are on the
	server's clock. Below a day, they start a quarter of _time_, at most 30s, before
	each multiple of _time_ since 1970, so hosts whose cron fires a little early or
	late agree on the period. A longer period is anchored at its first attempt, and
	the next opens 11/12 of _time_ later, which allows for daylight saving time,
	short months and manual retries.

# CACHED

Prints the value cached as _name_. On a miss, one caller runs its command as
*run* does and stores the standard output; the others wait and print that. If
the command fails, nothing is stored or printed, and the next caller runs its
own. Output of more than 16 MiB is rejected with exit status 64. It takes *-n*,
*-w*, *-E*, *--lease*, *--grace*, *--max-hold*, *--label*, *--heal*,
*--stop-signal*, *--signal-target*, *--on-outage*, *--history* and *-c* as *run* does.

*--ttl* _time_
	The time for which the output is fresh.

*--stale* _time_
	Keep it this much longer, and print it at once while another caller refills.

# ACQUIRE, EXTEND, RELEASE

A ticket is an exclusive lock that belongs to an id instead of a process. It is
not renewed, and any machine that has the id can extend or release it.

*acquire* locks _name_ for *--lease* and prints the id. It takes *-n*, *-w*,
*-E*, *--label* and *--heal* as *run* does. If the id cannot be written, it
releases the lock again.

*extend* makes the ticket last at least *--lease* from now. *release* ends it.
Both exit 75, and change nothing, if _id_ does not hold _name_.

# STATUS, LIST

*status* shows the server, database, key and kind of _name_, each holder, and the
waiters in order. It flags a holder that is not an nxlock client, and one that
never expires. It exits 0 whether the lock is held or free.

*list* shows a row for each held lock whose name matches _pattern_, a Redis
glob, on all shards and sorted by name. Under an empty prefix, a _pattern_ is
required to see the keys of clients other than nxlock and Redisson.

Neither writes to the server. In names and labels, control characters and bad
UTF-8 appear as in *\\x1b*, and a backslash is doubled, in JSON too. To name
such a lock, put that text between *$'* and *'* in bash or zsh. If a shard does
not answer, *list* prints the other shards' locks and fails.

*--json*
	Print JSON, with stable field names: an object for *status* and *doctor*, an
	array of those of *status* for *list*.

*--watch*
	Query again every second, or less often if that is slow, until
	interrupted. On a terminal, the output is redrawn in place.

# HISTORY

*history* shows the last 100 runs of _name_, newest first, and takes *--json*. A
run is *running*, *succeeded*, *failed* or *lost*; a crashed one is lost once its
lease has expired. *once --every* records its runs, and the others do with
*--history*. The program's name is stored, but never its arguments. The history
expires after 35 days without a run, or three periods if that is longer.

*status* *--ran-within* _time_ prints one line, and exits 0 if a run succeeded
within _time_, else 1.

# BREAK

Revokes the lock and prints its holder. The holder detects this at its next
renewal and stops. The next waiter is served when it has released, or when its
lease ends, so the two never overlap. A foreign holder cannot be notified, so
its lock is left unchanged with exit status 1, as are a *once* done marker and
a lock with no expiry. Under an empty prefix, a key that is not a lock of nxlock
or Redisson may be data: it is modified only if it is a string and *--owner*
gives its exact value.

*--owner* _id_
	Act only on this holder, as *status* shows it. Exit 75 if it is not one.

*--reason* _text_
	At most 256 bytes, shown on the holder's standard error and in the history.

*--now*
	Delete the lock and serve the next waiter. The holder may still be running.

*--expire* _time_
	Set this TTL on a lock that has none. Exit 1 if it has one.

# DOCTOR

Acquires a test lock, and reports the topology and each primary's version,
round trip, eviction policy, persistence, epoch, the kinds of state loss that
it can and cannot detect, and missing permissions, with the ACL command that
grants them. It notes different *restart_wait* values among the clients.
Then it reports which of nxlock's guarantees hold. It
exits 1 if one is broken or cannot be confirmed, and 69 or 77 if the lock
fails. It takes *--json*.

# ENVIRONMENT

*NXLOCK_URL*, *REDIS_URL*
	The server, when there is no *--url*.

*REDISCLI_AUTH*
	The password, when the URL has none.

*NOTIFY_SOCKET*, *WATCHDOG_USEC*, *WATCHDOG_PID*
	As in *sd_notify*(3).

*NO_COLOR*
	If not empty, there is no color, even on a terminal.

The command gets:

*NXLOCK_NAME*
	The lock's name.

*NXLOCK_FENCE*
	The fence (fencing token): a number greater than that of every earlier hold of
	the name. Pass it with each write, so that the store can reject an older
	holder.

*NXLOCK_FENCES*
	The fences of _name_ and of each *--also*, in that order, with spaces between.

*NXLOCK_HELD*
	Lets a nested *nxlock* detect its ancestors' locks. Its format may change.

# EXIT STATUS

That of the command, or 128 plus the signal that ended it. Otherwise:

*1*
	The lock is busy. *-E* changes this status and no other. Also: *break* has
	left the lock unchanged, *status --ran-within* has found no success, or a
	*doctor* check has failed.

*64*
	Bad usage, a nested run, or a name that is in use as another kind of lock.

*69*
	The server cannot be reached, does not answer, or refuses writes.

*71*
	Out of memory, processes or descriptors.

*74*
	Standard output cannot be written.

*75*
	The lock was lost, or the id does not hold it.

*77*
	Wrong password, missing permissions, or a certificate that does not verify.

*126*, *127*
	The command cannot be executed, or was not found.

# EXAMPLES

In the crontab of several hosts, with no two backups at once:

```
NXLOCK_URL=redis://locks.example:6379
0 3 * * * nxlock run -n -E 0 --min-hold 5m backup /usr/local/bin/backup
```

One lock over several steps of a pipeline:

```
id=$(nxlock acquire -w 5m --lease 10m deploy) || exit
nxlock run --ticket "$id" deploy ./migrate.sh
nxlock release deploy "$id"
```

Stop a job that hangs, unless another has taken its place meanwhile:

```
id=$(nxlock status --json backup | jq -r '.holders[0].owner // empty')
nxlock break --owner "$id" backup
```

# SEE ALSO

*nxlock*(3), *flock*(1), *redis-cli*(1)
