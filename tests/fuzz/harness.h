/* Runs a real core against scripted server replies. Each script line is one step: an action
 * letter, usually a digit that selects a caller or a connection (conn), and an argument.
 *
 *   a<caller><n>    acquire with the parameters ACQUIRE_VARIANTS[n]
 *   r<caller>       release, commit, or cancel the wait
 *   d<caller>       downgrade
 *   c<caller>       send a command other than a lock operation
 *   t<ms>           advance the clock
 *   <conn><bytes>   receive bytes; connections are numbered in the order of first opening
 *   m<conn><bytes>  receive bytes as a pub/sub message
 *   e<conn><text>   in reply to AUTH, receive an error that quotes the password
 *   x<conn>         fail the connection
 *   i               interrupt
 *
 * In bytes, | stands for CRLF, ~ for LF, %<caller> for that caller's nonce, and %t for the time of
 * the last request. %h, %c and %s are the HELLO replies of a standalone server, a Cluster node and
 * a Sentinel, and %i is the INFO reply.
 *
 * For any script, the harness checks that every call completes once, that no message contains the
 * password or a control character, that a hold expires within its lease and stays expired, and that
 * no pub/sub message grants a lock without the waiter's nonce. */
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include "fuzz.h"

typedef struct fuzz_harness fuzz_harness;

/* Uses URLS[url_index] in harness.c, modulo the number of URLs. */
fuzz_harness *harness_create(unsigned url_index);

/* Runs each line of `script`. Overwrites `script`. */
void harness_run_script(fuzz_harness *harness, char *script);

/* Returns the number of successful acquires. */
unsigned harness_get_grant_count(const fuzz_harness *harness);

void harness_destroy(fuzz_harness *harness);

#endif
