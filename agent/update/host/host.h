/* SPDX-License-Identifier: Apache-2.0 */
/* The host that an update works on, and the options that say how to reach it. */
#pragma once

#include "common/util/runner.h"

/* Exists once a config of this host has had a Secret's value. */
#define HOST_PRIVATE_LOG "/var/lib/refit/command-output"

typedef struct {
    char *root;
    char *config;
    char *reboot_command;
    char *power_cycle_command;
    GStrv tools;
    char *ca_file;
    char *dpu_timeout;
} HostOptions;

void host_options_done(HostOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HostOptions, host_options_done)

/* Command-line entries that fill OPTIONS. */
GOptionEntry *host_options_entries(HostOptions *options);

/* The checked options, in the form that a worker process is given. */
G_GNUC_WARN_UNUSED_RESULT Json *host_options_to_json(const HostOptions *options, GError **error);

/* In those settings: the agent runs in a pod, and has entered the host's root. */
#define HOST_IN_POD "inPod"

typedef struct {
    Root *root;
    Runner runner;
    Json *settings;
    GBytes *authorities; /* PEM for downloads, or NULL */
    int64_t dpu_timeout;
    GString *failing_unit; /* the one whose job or check has failed last, for the failure's log; or empty */
} Host;

G_GNUC_WARN_UNUSED_RESULT Host *host_new(Json *settings, GError **error);
void host_free(Host *host);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Host, host_free)

/* Runs a command on the host; RET_OUTPUT may be NULL. */
G_GNUC_WARN_UNUSED_RESULT bool host_run(const Host *host, const char *const *argv, int64_t timeout, char **ret_output,
                                        GError **error);
