/* Runs the recipe programs in examples/ and checks their output. */
#include "recipes.h"

#include <stdio.h>

constexpr int OUTPUT_SIZE = 1000;

static const char *run_example(const char *example)
{
    const char *path = create_temp_file("");
    const char *command[] = {format_string("%s/%s", EXAMPLES_DIRECTORY, example), nullptr};
    const char *environment[] = {format_string("NXLOCK_URL=%s", server_get_url(server_start(), "")),
                                 nullptr};
    assert_int_equal(process_wait(process_start(command, environment, path)), 0);
    char *text = allocate_for_test(OUTPUT_SIZE);
    FILE *file = fopen(path, "r");
    require(file && fread(text, 1, OUTPUT_SIZE - 1, file) > 0 && fclose(file) == 0);
    return text;
}

static void test_recipe_examples_print_expected_output()
{
    assert_contains(run_example("once"), "paid out\ncoupon:SPRING:user:7: already claimed");
    assert_contains(run_example("cached"), "was rejected\nlogging in\n");
    assert_contains(run_example("update"), "booked seat 3\nsold out\n");
    assert_string_equal(run_example("fenced"),
                        "the new report: written\nthe old report: refused\n");
}

int main()
{
    const struct CMUnitTest tests[] = {TEST(test_recipe_examples_print_expected_output)};
    return run_all_tests(tests);
}
