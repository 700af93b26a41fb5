/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/update/files/stage_files.h"

#include "common/util/parallel.h"

/* A directory takes one new file at a time. So each thread takes a run of neighbours, and most runs are in different
 * directories. */
enum {
    RUN_LENGTH = 100
};

typedef struct {
    int stage;
    char *name;
    const Wanted *wanted;
    char *label;
} NewFile;

static void new_file_free(NewFile *file)
{
    g_free(file->name);
    g_free(file->label);
    g_free(file);
}

GPtrArray *stage_files_new(void)
{
    return array_new(new_file_free);
}

void stage_files_add(GPtrArray *files, int stage, const char *name, const Wanted *wanted, const char *label)
{
    NewFile file = {stage, g_strdup(name), wanted, g_strdup(label)};
    g_ptr_array_add(files, g_memdup(&file, sizeof file));
}

static bool write_run(size_t run, void *userdata, GError **error)
{
    const GPtrArray *files = userdata;
    for (size_t i = run * RUN_LENGTH; i < MIN((run + 1) * RUN_LENGTH, files->len); i++) {
        const NewFile *file = files->pdata[i];
        Heritage heritage = {.replaced = -1, .parent = -1, .label = file->label};
        if (!entry_create(file->stage, file->name, &file->wanted->entry, heritage, file->wanted->path, error))
            return false;
    }
    return true;
}

bool stage_files_write(GPtrArray *files, GError **error)
{
    size_t runs = (files->len + RUN_LENGTH - 1) / RUN_LENGTH;
    return parallel_run(runs, parallel_threads_for(files->len), write_run, files, error);
}
