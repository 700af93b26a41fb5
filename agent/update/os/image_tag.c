/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/os/image_tag.h"

#include "agent/update/store/store.h"

#define SAVED_FILE "image-tag.json"

static const RecordField tag_fields[] = {
    RECORD_FIELD(ImageTag, image, "image", STRING),
    RECORD_FIELD(ImageTag, pinned, "pinned", STRING),
    {0},
};
const RecordType IMAGE_TAG_RECORD = {sizeof(ImageTag), tag_fields};

bool image_is_named_by_tag(const char *image)
{
    return !strchr(image, '@');
}

/* rpm-ostree and bootc fetch through skopeo, so the host has it. It gives one digest for all architectures. */
static char *ask_for_digest(const Host *host, const char *image, GError **error)
{
    g_autofree char *reference = g_strconcat("docker://", image, NULL);
    g_autofree char *secret = root_outer_path(host->root, PULL_SECRET_FILE);
    g_autofree char *digest = NULL;
    if (!host_run(host,
                  STRV("skopeo", "inspect", "--no-tags", "--format={{.Digest}}", reference,
                       secret ? "--authfile" : NULL, secret),
                  10 * MINUTE, &digest, error))
        return NULL;
    if (!g_regex_match_simple("^sha(256|512):[0-9a-f]{64,128}$", digest, G_REGEX_RAW, 0))
        return fail_null(error, ERROR_UNKNOWN_ANSWER, "skopeo gave no digest");
    return g_steal_pointer(&digest);
}

char *image_tag_resolve(const Host *host, const char *image, PullSecrets secrets, GError **error)
{
    g_autofree char *digest = pull_secret_lend(host->root, secrets, error) ? ask_for_digest(host, image, error) : NULL;
    pull_secret_take_back(host->root);
    if (!digest)
        return fail_prefix_null(error, "osImageURL: cannot tell which image %s is: ", image);
    /* A colon before the last slash is that of the registry's port. */
    const char *tag = strchrnul(strrchr(image, '/') ?: image, ':');
    return g_strdup_printf("%.*s@%s", (int)(tag - image), image, digest);
}

bool image_tag_save(const Root *root, const ImageTag *tag, GError **error)
{
    g_autoptr(Json) json = record_to_json(&IMAGE_TAG_RECORD, tag);
    return store_write(root, STORE, SAVED_FILE, json, NULL, error);
}

bool image_tag_load(const Root *root, const char *image, char **ret_pinned, GError **error)
{
    g_autoptr(Json) json = NULL;
    g_autoptr(ImageTag) tag = store_read(root, STORE, SAVED_FILE, &json, error)
                                  ? record_from_json(&IMAGE_TAG_RECORD, json, ERROR_JOURNAL_DAMAGED, error)
                                  : NULL;
    /* The next try prepares again, which writes the file anew. */
    if (!tag)
        error_recode(error, ERROR_INTERRUPTED);
    else if (str_equal(tag->image, image))
        *ret_pinned = g_steal_pointer(&tag->pinned);
    return tag != NULL;
}
