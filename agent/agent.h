/* The daemon: it follows its Node and its journal, starts a worker for whatever is next, and reports. */
#pragma once

#include "agent/update/host.h"

typedef struct {
    const char *node_name;
    const char *kubeconfig; /* NULL for the kubelet's */
    bool observe_only;
} AgentOptions;

/* Runs until SIGTERM or SIGINT. */
void agent_run(Host *host, AgentOptions options);
