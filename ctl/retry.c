#include "common/text.h"
#include "ctl/cluster.h"
#include "ctl/output.h"

bool command_retry(const Ctl *ctl, GError **error)
{
    Subject subject = {0};
    g_autoptr(Cluster) cluster = cluster_open(ctl, false, error);
    g_autoptr(Gate) gate = cluster ? cluster_gate(cluster, g_get_real_time(), error) : NULL;
    if (!gate || !cluster_find(cluster, ctl->arguments[0], &subject, error))
        return false;

    g_autoptr(GPtrArray) members = cluster_members_of(cluster, subject);
    g_autofree char *token = text_random_token();
    size_t retried = 0;
    ARRAY_FOREACH (const Member, member, members) {
        if (!subject.member && !node_is_failing(member->node) && !member->node->notes[NOTE_BLOCKED_BY])
            continue;
        Json *patch = resource_new_patch(NULL);
        resource_annotate(patch, note_key(NOTE_RETRY), token);
        if (!cluster_patch(cluster, KIND_NODE, NULL, member->name, patch, error))
            return false;
        print_line("%s tries again.", member->name);
        retried++;
    }
    if (!retried)
        print_line("No node of %s has failed.", ctl->arguments[0]);
    return true;
}
