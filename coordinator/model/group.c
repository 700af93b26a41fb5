/* SPDX-License-Identifier: Apache-2.0 */
#include "coordinator/model/group.h"

void group_done(Group *group)
{
    object_done(&group->object);
    json_free(group->json);
    g_free(group->problem);
    json_free(group->rollback);
    json_free(group->ended_rollback);
    g_free(group->rendered);
    g_free(group->rendered_from);
    json_free(group->content);
    wait_free(group->render_problem);
    g_free(group->remarks);
}

Json *group_reread(Group *group)
{
    json_take(&group->json, object_json(&group->object));
    g_clear_pointer(&group->problem, g_free);
    group->node_selector = NULL;
    return json_at(group->json, "spec");
}

const char *group_next_target(const Group *group)
{
    /* A rollback also helps while the inputs do not render. */
    bool holds = !group->rendered || (json_at(group->rollback, "changes")
                                          ? !json_object_equal(group->rollback, group->ended_rollback)
                                          : str_equal(json_string_at(group->rollback, "from"), group->rendered));
    return (holds ? json_string_at(group->rollback, "to") : NULL) ?: group->rendered;
}

bool group_is_rendering(const Group *group)
{
    return group->awaits_image || (group_next_target(group) && !str_equal(group_next_target(group), group->target));
}

Wait *group_wait_for_resume(const Group *group, bool explain)
{
    const Object *object = &group->object;
    return wait_take(REASON_PAUSED,
                     explain ? g_strdup_printf("%s %s is paused; refitctl resume %s goes on",
                                               object->namespace ? "DPUSet" : "pool", object->key, object->name)
                             : NULL);
}
