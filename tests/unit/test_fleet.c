/* SPDX-License-Identifier: Apache-2.0 */
/* What the fleet keeps of the objects that it stores compactly. */
#include "tests/unit/admission_bench.h"

#define DEVICE                                                                                                         \
    "{metadata: {name: mt1, namespace: n, labels: {" LABEL_NODE                                                        \
    ": a, rack: r1}, annotations: {%s}}, spec: {serialNumber: MT1}}"

TEST(a_compact_text_is_the_same_again_whatever_the_sample_has_become)
{
    g_autoptr(GRefString) sample = NULL;
    g_autoptr(GPtrArray) texts = array_new(g_free), stored = array_new(compact_text_free);
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (size_t length = 0; length < 9000; length += 64) {
        char *text = g_malloc0(length + 1);
        for (size_t i = 0; i < length; i++)
            text[i] = (char)g_rand_int_range(chance, 1, 256);
        g_ptr_array_add(texts, text);
        g_ptr_array_add(stored, compact_text_new(text, &sample));
    }
    for (unsigned i = 0; i < texts->len; i++) {
        g_autofree char *text = compact_text_expand(stored->pdata[i]);
        assert_string_equal(text, texts->pdata[i]);
    }
}

TEST(a_device_keeps_all_its_labels_and_leaves_the_indexes_when_it_goes)
{
    g_autoptr(Fleet) fleet = fleet_new(DEFAULT_NAMESPACE, DEFAULT_TARGET_NAMESPACE);
    STRV_FOREACH (annotations, STRV("refit.dev/node: first", "refit.dev/node: second")) {
        g_autoptr(Json) device = yaml(DEVICE, annotations);
        fleet_update(fleet, KIND_DEVICE, "n/mt1", device);
    }
    g_autoptr(Labels) labels = object_labels(fleet_device(fleet, "MT1", NULL));
    assert_string_equal(labels_get(labels, "rack"), "r1");
    assert_true(!table_get(fleet->unknown_hosts, "first") && table_get(fleet->unknown_hosts, "second"));

    fleet_update(fleet, KIND_DEVICE, "n/mt1", NULL);
    assert_null(fleet_device(fleet, "MT1", NULL));
    assert_int_equal(table_size(fleet->unknown_hosts) + table_size(fleet->devices_by_host), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compact_text_is_the_same_again_whatever_the_sample_has_become),
        cmocka_unit_test(a_device_keeps_all_its_labels_and_leaves_the_indexes_when_it_goes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
