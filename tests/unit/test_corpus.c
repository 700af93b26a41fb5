/* SPDX-License-Identifier: Apache-2.0 */
/* Replays the fuzz corpus, with any compiler. */
#include <fcntl.h>

#include "common/util/io.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/testing.h"

static void replay(const FuzzTarget *target, int directory, const char *name)
{
    auto_fd fd = openat(directory, name, O_RDONLY);
    g_autoptr(GBytes) input = io_read(fd, MIB, name, NULL);
    assert_non_null(input);
    print_message("%s/%s\n", target->name, name);
    /* A seed that is refused early no longer leads the fuzzer to the code that it was written for. */
    assert_true(fuzz_run(target, input) || g_str_has_prefix(name, "bad-"));
    for (size_t eighths = 0; eighths < 8; eighths++) {
        g_autoptr(GBytes) start = g_bytes_new(g_bytes_get_data(input, NULL), g_bytes_get_size(input) * eighths / 8);
        fuzz_run(target, start);
    }
}

TEST(every_input_passes_whole_and_cut_short)
{
    TARGET_FOREACH (target) {
        g_autofree char *path = g_build_filename(g_getenv("srcdir") ?: ".", "tests/fuzz/corpus", target->name, NULL);
        auto_fd directory = open(path, O_RDONLY | O_DIRECTORY);
        g_autoptr(GPtrArray) names = io_list(directory, path, NULL);
        assert_non_null(array_element(names, 0));
        ARRAY_FOREACH (const char, name, names)
            replay(target, directory, name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_input_passes_whole_and_cut_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
