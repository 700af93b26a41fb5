/* SPDX-License-Identifier: Apache-2.0 */
/* Text with ${node.name}, ${node.ip} and ${node.labels[KEY]} in it. All else stays as it is, ${HOME} too. */
#pragma once

#include "common/kube/selector.h"

#define VARIABLE_NAME "node.name"
#define VARIABLE_IP "node.ip"

/* The variables of one config. Their values have to fit into an annotation. */
enum {
    TEMPLATE_MAX_VARIABLES = 64
};

/* What the templates and Secrets of one config may come to. */
#define FILLED_LIMIT (32 * MIB)

/* What a node has to put into templates. Each member may be NULL. */
typedef struct {
    const char *name;
    const char *ip;
    const Labels *labels;
} NodeFacts;

/* Adds the variables of TEXT, such as "node.ip", to the list VARIABLES. Fails for one that is not known. */
G_GNUC_WARN_UNUSED_RESULT bool template_list_variables(const char *text, Json *variables, GError **error);

/* NULL if the node has none. */
const char *template_value(const char *variable, NodeFacts facts);
/* The key of the label that VARIABLE stands for; NULL if it is another kind. */
char *template_label_key(const char *variable);

/* VALUES maps variables to their text, which is put in as it is. */
G_GNUC_WARN_UNUSED_RESULT GBytes *template_expand(const char *text, Json *values, GError **error);

/* The first InternalIP of a Node, else its first ExternalIP, else NULL. */
const char *template_node_ip(Json *node);
