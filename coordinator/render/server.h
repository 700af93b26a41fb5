/* SPDX-License-Identifier: Apache-2.0 */
/* The coordinator's HTTP endpoints: probes, metrics, and the images that BMCs pull. It runs on a thread of its own. */
#pragma once

#include "common/util/base.h"

typedef struct Server Server;

/* ADDRESS is HOST:PORT, with an IP address or nothing for HOST. */
G_GNUC_WARN_UNUSED_RESULT Server *server_new(const char *address, GError **error);
/* Reference-counted, since an install's thread can outlast the coordinator's loop. */
Server *server_ref(Server *server);
void server_unref(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_unref)

void server_set_ready(Server *server, bool ready);
/* TEXT is taken. */
void server_set_metrics(Server *server, char *text);

/* Serves the file IMAGE, which it takes, and then TRAILER. Returns an unguessable path. These are thread-safe. */
char *server_offer(Server *server, int image, GBytes *trailer);
void server_withdraw(Server *server, const char *path);

/* Answers PATH with 200, until it is withdrawn, and remembers whether it was asked for. */
void server_expect(Server *server, const char *path);
bool server_was_asked(Server *server, const char *path);
