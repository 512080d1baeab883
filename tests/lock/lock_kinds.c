#include "lock_kinds.h"

void run_with_exclusive(void **state)
{
    (*(lock_kind_test_function *)*state)((lock_kind){NXL_OPTIONS_INIT, NXL_OPTIONS_INIT});
}

void run_with_shared(void **state)
{
    (*(lock_kind_test_function *)*state)((lock_kind){*OPTIONS(.shared = true), NXL_OPTIONS_INIT});
}

void run_with_permit(void **state)
{
    (*(lock_kind_test_function *)*state)(
        (lock_kind){*OPTIONS(.permits = 1), *OPTIONS(.permits = 1)});
}
