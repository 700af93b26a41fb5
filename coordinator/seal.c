#include "coordinator/seal.h"

#include "common/digest.h"
#include "common/text.h"

Json *seal_new_secret(const Fleet *fleet)
{
    g_autofree char *first = text_random_token();
    g_autofree char *second = text_random_token();
    g_autofree char *third = text_random_token();
    Json *secret = resource_new_object(&RESOURCE_SECRET, fleet->namespace, SEAL_NAME);
    json_set(secret, "stringData", json_of("key", json_text_take(g_strconcat(first, second, third, NULL))));
    return secret;
}

static char *seal_of(const Member *member, Note note, Json *record)
{
    const char *key = member->fleet->seal_key ?: "";
    g_autofree char *digest = digest_of_json(record, SHA256_DIGITS);
    g_autofree char *message = g_strjoin("\n", member->name, note_key(note), digest, NULL);
    return g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const unsigned char *)key, strlen(key), message, -1);
}

Json *seal_read(const Member *member, Note note)
{
    g_autoptr(Json) record = node_json(member->node, note);
    g_autofree char *given = json_strdup_at(record, "seal");
    if (!given)
        return json_map();
    json_set(record, "seal", NULL);
    g_autofree char *expected = seal_of(member, note, record);
    return str_equal(given, expected) ? g_steal_pointer(&record) : json_map();
}

void seal_write(const Member *member, Note note, Json *record, Json *patch)
{
    g_autoptr(Json) sealed = json_length(record) ? json_copy(record) : NULL;
    if (sealed)
        json_set(sealed, "seal", json_text_take(seal_of(member, note, record)));
    node_patch_json(member->node, patch, note, sealed);
}
