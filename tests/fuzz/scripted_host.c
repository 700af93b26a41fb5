/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/scripted_host.h"

#include <fcntl.h>

#include "agent/update/store/store.h"
#include "common/util/io.h"
#include "common/util/text.h"
#include "tests/fuzz/fuzz.h"

static Host *present;
static GPtrArray *answers;

ScriptedHost *scripted_host_new(void)
{
    g_autoptr(Json) settings = json_of("root", json_text_take(g_dir_make_tmp("refit-fuzz-XXXXXX", NULL)));
    /* Without a root, the host would be this machine. */
    g_assert(json_string_at(settings, "root"));
    json_set(settings, "tools", json_of(TOOL_REBOOT, json_text(TOOL_REBOOT)));
    answers = array_new(g_free);
    return present = host_new(settings, NULL);
}

void scripted_host_free(ScriptedHost *host)
{
    g_assert(io_remove_tree(AT_FDCWD, host->root->path, NULL));
    g_clear_pointer(&present, host_free);
    g_clear_pointer(&answers, g_ptr_array_unref);
}

static int open_parent(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    return root_make_directory(present->root, directory, 0755, NULL);
}

void scripted_host_write(const char *path, const char *content, size_t size)
{
    auto_fd parent = open_parent(path);
    auto_fd fd = root_open(present->root, path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    IGNORE_RESULT(parent >= 0 && fd >= 0 && io_write(fd, content, size, path, NULL));
}

static void make_file(const char *heading, const char *content)
{
    g_auto(GStrv) sides = g_strsplit(heading, " -> ", 2);
    auto_fd parent = sides[1] ? open_parent(sides[0]) : -1;
    if (sides[1])
        IGNORE_RESULT(symlinkat(sides[1], parent, strrchr(sides[0], '/') + 1));
    else
        scripted_host_write(heading, content, strlen(content));
}

static void store(const char *path, const char *text)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autoptr(Json) json = fuzz_document(g_strdup(text));
    if (json_is_object(json) && json_length(json))
        IGNORE_RESULT(store_write(present->root, directory, strrchr(path, '/') + 1, json, NULL, NULL));
}

static const char *body_of(const char *part)
{
    const char *end = strchrnul(part, '\n');
    return *end ? end + 1 : end;
}

/* Stops before a part that is for the target, or that waits for a command. */
static void play(void)
{
    while (*fuzz_peek() && strchr("/=$!?", *fuzz_peek())) {
        g_autofree char *part = fuzz_take();
        g_autofree char *heading = g_strndup(part, strcspn(part, "\n"));
        if (heading[0] == '/')
            make_file(heading, body_of(part));
        else if (g_str_has_prefix(heading, "= /"))
            store(heading + strlen("= "), body_of(part));
        else if (heading[0] != '=')
            g_ptr_array_insert(answers, 0, g_steal_pointer(&part));
    }
}

char *scripted_host_advance(void)
{
    for (play(); *fuzz_peek() == '@'; play())
        g_free(fuzz_take());
    return fuzz_take();
}

static bool describes(const char *part, const char *command)
{
    g_autofree char *heading = g_strndup(part + 1, strcspn(part + 1, "\n\f"));
    g_auto(GStrv) words = g_strsplit(heading, " ", -1);
    STRV_FOREACH (word, words)
        if (!strstr(command, word))
            return false;
    return true;
}

bool scripted_host_lacks(const char *tool)
{
    ARRAY_FOREACH (const char, answer, answers)
        if (answer[0] == '?' && describes(answer, tool))
            return true;
    return false;
}

char *scripted_host_answer(const char *const *argv, bool *ret_failed)
{
    if (!present)
        return NULL;

    /* The directory's name is random, and must not decide anything. */
    g_autofree char *joined = g_strjoinv(" ", (char **)argv);
    g_autoptr(GString) command = g_string_new(joined);
    text_replace(command, present->root->path, "");
    if (*fuzz_peek() == '@' && describes(fuzz_peek(), command->str)) {
        g_free(fuzz_take());
        play();
    }
    ARRAY_FOREACH (const char, answer, answers) {
        if (answer[0] != '?' && describes(answer, command->str)) {
            *ret_failed = answer[0] == '!';
            return g_strdup(body_of(answer));
        }
    }
    return g_strdup("");
}
