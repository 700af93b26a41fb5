/* SPDX-License-Identifier: Apache-2.0 */
#include "ctl/cli/spelling.h"

enum {
    LONGEST_WORD = 64
};

/* How many letters must be added, dropped, replaced or swapped with the next to make B of A. */
static size_t distance(const char *a, const char *b)
{
    size_t rows = strlen(a);
    size_t columns = strlen(b);
    if (rows > LONGEST_WORD || columns > LONGEST_WORD)
        return SIZE_MAX;
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            size_t replaced = cost[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]));
            cost[i][j] = MIN(replaced, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *spelling_closest(const char *word, const GPtrArray *known)
{
    size_t letters = strlen(word + strspn(word, "-"));
    size_t least = letters < 5 ? 2 : 3;
    const char *closest = NULL;
    ARRAY_FOREACH (const char, candidate, known) {
        size_t edits = letters > 2 && g_str_has_prefix(candidate, word) ? 1 : distance(word, candidate);
        if (edits < least) {
            least = edits;
            closest = candidate;
        }
    }
    return closest;
}
