/* SPDX-License-Identifier: Apache-2.0 */
/* The text of refitctl status. */
#pragma once

#include "ctl/cluster/view.h"

typedef struct {
    const GPtrArray *groups; /* OverviewGroup: the pools and DPUSets to show */
    const GPtrArray *nodes;  /* ViewNode */
    const char *age;
    int64_t now; /* or 0 to show no durations */
    size_t width;
    size_t height;
} Screen;

/* The totals, and what is moving or stuck by its cause. It is cut to the screen's size. */
char *screen_summarise(const Screen *screen);

/* The totals, and a line for each node. */
char *screen_list_all(const Screen *screen);
