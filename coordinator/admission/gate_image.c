/* SPDX-License-Identifier: Apache-2.0 */
/* Holds a node before its drain if the tag of osImageURL has given it another image than the rest of its pool. */
#include "common/protocol/versions.h"
#include "coordinator/admission/gate_checks.h"

static const char *versions_of(const FleetNode *node)
{
    return node->object->annotations[ANNOTATION_PACKAGE_VERSIONS];
}

/* A node of POOL that is past its drain with an image under LABEL; or NULL. */
static const FleetNode *find_node_past_drain(const Fleet *fleet, const Pool *pool, const char *label)
{
    FLEET_FOREACH (const FleetNode, other, fleet, KIND_NODE)
        if (other->pool == pool && (other->state == UPDATE_STARTED || other->state == UPDATE_DONE) &&
            versions_are_of(versions_of(other), label))
            return other;
    return NULL;
}

/* The first node's digest is not handed on to the others, since a node could then choose what its pool boots. */
Wait *gate_check_image(const Usage *usage, const FleetNode *node, bool explain)
{
    const char *own = versions_of(node);
    if (node->state != UPDATE_AWAITING_DRAIN || !node->pool || fleet_node_needs_retarget(node) || !own ||
        !g_str_has_prefix(own, VERSIONS_IMAGE_LABEL))
        return NULL;
    g_autofree char *label = g_strndup(own, strcspn(own, " "));
    const FleetNode *other = versions_are_of(own, label) ? find_node_past_drain(usage->fleet, node->pool, label) : NULL;
    if (!other || !versions_differ(own, versions_of(other)))
        return NULL;
    return WAIT(REASON_IMAGE_CHANGED,
                "the tag in osImageURL has moved since %s took it; name the image by its digest, which refitctl "
                "history %s shows",
                other->name, other->name);
}
