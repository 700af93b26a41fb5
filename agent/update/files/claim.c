/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/claim.h"

static const RecordField summary_fields[] = {
    RECORD_FIELD(EntrySummary, kind, "kind", INT),        RECORD_FIELD(EntrySummary, mode, "mode", INT),
    RECORD_FIELD(EntrySummary, uid, "uid", INT),          RECORD_FIELD(EntrySummary, gid, "gid", INT),
    RECORD_FIELD(EntrySummary, digest, "digest", STRING), {0},
};
const RecordType SUMMARY_RECORD = {sizeof(EntrySummary), summary_fields};

const char *const OWNERSHIP_NAMES[] = {"unknown", "whole", "parts", "seed", "nothing", NULL};

static const RecordField claim_fields[] = {
    RECORD_FIELD(Claim, cause, "cause", STRING),
    RECORD_FIELD(Claim, owns, "owns", ENUM, OWNERSHIP_NAMES),
    RECORD_FIELD(Claim, written, "written", STRUCT, &SUMMARY_RECORD),
    RECORD_FIELD(Claim, original, "original", STRING),
    RECORD_FIELD(Claim, hard_link, "hardLink", STRING),
    RECORD_FIELD(Claim, of_image, "ofImage", BOOL),
    RECORD_FIELD(Claim, given_up, "givenUp", BOOL),
    RECORD_FIELD(Claim, owns_mode, "ownsMode", BOOL),
    RECORD_FIELD(Claim, owns_uid, "ownsUid", BOOL),
    RECORD_FIELD(Claim, owns_gid, "ownsGid", BOOL),
    RECORD_FIELD(Claim, before, "before", OPTIONAL, &SUMMARY_RECORD),
    RECORD_FIELD(Claim, fragments, "fragments", LIST, &FRAGMENT_RECORD),
    {0},
};
const RecordType CLAIM_RECORD = {sizeof(Claim), claim_fields};

EntrySummary summary_of(const Entry *entry, char *digest)
{
    return (EntrySummary){entry->kind, entry->mode, entry->uid, entry->gid, digest};
}

bool summary_has_content(const EntrySummary *summary, int handle, const Entry *live, bool *ret_same, const char *path,
                         GError **error)
{
    *ret_same = live->kind == summary->kind;
    if (!*ret_same || !summary->digest || (live->kind != ENTRY_FILE && live->kind != ENTRY_SYMLINK))
        return true;
    g_autofree char *digest = entry_digest(handle, live, path, error);
    *ret_same = str_equal(digest, summary->digest);
    return digest != NULL;
}

bool summary_has_attributes(const EntrySummary *summary, const Entry *live)
{
    return live->kind == ENTRY_ABSENT || (live->uid == summary->uid && live->gid == summary->gid &&
                                          (live->kind == ENTRY_SYMLINK || live->mode == summary->mode));
}

bool cause_is_path(const char *cause)
{
    return cause && cause[0] == '/';
}
