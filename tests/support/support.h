/* Umbrella header for test programs. Example:
 *
 *     static void test_held_lock_is_busy()
 *     {
 *         test_server *server = server_start();
 *         nxl_client *client = client_open(server_get_url(server, ""));
 *         nxl_lock *lock = acquire_lock(client, "job", nullptr);
 *         assert_status(try_acquire_and_release(client, "job", nullptr), NXL_BUSY);
 *         assert_ok(nxl_release(lock));
 *     }
 *
 *     int main()
 *     {
 *         const struct CMUnitTest tests[] = {TEST(test_held_lock_is_busy)};
 *         return run_all_tests(tests);
 *     }
 *
 * Resources that these functions create are released when the test ends, even if it fails. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include "support/exclusion_checker.h"
#include "support/fault_proxy.h"
#include "support/harness.h"
#include "support/locks.h"
#include "support/process.h"
#include "support/server.h"

#endif
