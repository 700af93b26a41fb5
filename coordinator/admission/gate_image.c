/* SPDX-License-Identifier: Apache-2.0 */
/* Holds a node before its drain if the tag of osImageURL has given it another image than the rest of its pool. */
#include "common/protocol/versions.h"
#include "coordinator/admission/gate_checks.h"

static const char *versions_of(const FleetNode *node)
{
    return node->object->annotations[ANNOTATION_PACKAGE_VERSIONS];
}

/* A node of POOL with an image under LABEL: one that is past its drain, or else the first by name that awaits one. */
static const FleetNode *find_leading_node(const Fleet *fleet, const Pool *pool, const char *label)
{
    const FleetNode *first = NULL;
    FLEET_FOREACH (const FleetNode, other, fleet, KIND_NODE) {
        if (other->pool != pool || !versions_are_of(versions_of(other), label))
            continue;
        if (other->state == UPDATE_STARTED || other->state == UPDATE_DONE)
            return other;
        if (other->state == UPDATE_AWAITING_DRAIN && (!first || strcmp(other->name, first->name) < 0))
            first = other;
    }
    return first;
}

/* The first node's digest is not handed on to the others, since a node could then choose what its pool boots. */
Wait *gate_check_image(const Usage *usage, const FleetNode *node, bool explain)
{
    const char *own = versions_of(node);
    if (node->state != UPDATE_AWAITING_DRAIN || !node->pool || fleet_node_needs_retarget(node) || !own ||
        !g_str_has_prefix(own, VERSIONS_IMAGE_LABEL))
        return NULL;
    g_autofree char *label = g_strndup(own, strcspn(own, " "));
    const FleetNode *other = versions_are_of(own, label) ? find_leading_node(usage->fleet, node->pool, label) : NULL;
    if (!other || !versions_differ(own, versions_of(other)))
        return NULL;
    return WAIT(REASON_IMAGE_CHANGED,
                "the tag in osImageURL has moved since %s took it; name the image by its digest, which refitctl "
                "history %s shows",
                other->name, other->name);
}
