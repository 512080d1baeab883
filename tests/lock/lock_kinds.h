/* Runs one test function for each kind of lock. */
#ifndef TEST_LOCK_KINDS_H
#define TEST_LOCK_KINDS_H

#include "support/support.h"

/* The options of a holder, and those of a contender that conflicts with it. */
typedef struct lock_kind {
    nxl_options holder, contender;
} lock_kind;

/* Expands to three tests of `void function(lock_kind)`: with an exclusive lock, a shared lock, and
 * a semaphore with one permit. */
#define TEST_EACH_KIND(function)                                                                   \
    KIND_TEST(function, exclusive), KIND_TEST(function, shared), KIND_TEST(function, permit)

#define KIND_TEST(function, kind)                                                                  \
    ((struct CMUnitTest){#function " (" #kind ")", run_with_##kind, nullptr, tear_down_test,       \
                         (void *)&(lock_kind_test_function){function}})

typedef void (*lock_kind_test_function)(lock_kind kind);
void run_with_exclusive(void **state);
void run_with_shared(void **state);
void run_with_permit(void **state);

#endif
