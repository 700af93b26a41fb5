/* SPDX-License-Identifier: Apache-2.0 */
/* What the agent tells people besides its Node's annotations: Events, and its status line in systemd. */
#pragma once

#include "agent/link.h"
#include "agent/update/store/journal.h"

/* The id of JOURNAL's last update if that ended in an earlier boot, and so has had its Events; else NULL. JOURNAL may
 * be NULL, here and below. */
char *announce_find_old_update(const Journal *journal);
/* Sends the notices of JOURNAL's last update as Events, unless that is *ANNOUNCED, which it then becomes. */
void announce_notices(Link *link, const Journal *journal, char **announced);
void announce_to_systemd(const Link *link, const Journal *journal, bool observe_only);
