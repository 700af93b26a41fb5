/* SPDX-License-Identifier: Apache-2.0 */
/* libFuzzer's entry. It passes over options with two dashes, such as --target=NAME. */
#include <signal.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const FuzzTarget *chosen;

/* GLib traps at a fatal warning, and libFuzzer saves the input only at an abort. */
static void on_trap(int signal_number)
{
    abort();
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)signal(SIGTRAP, on_trap);
    TARGET_FOREACH (target)
        if (*argc > 1 && g_str_has_prefix((*argv)[1], "--target=") &&
            str_equal(strchr((*argv)[1], '=') + 1, target->name))
            chosen = target;
    if (!chosen)
        g_error("the first argument must be --target=NAME");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) input = g_bytes_new_static(data, size);
    fuzz_run(chosen, input);
    return 0;
}
