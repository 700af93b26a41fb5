/* SPDX-License-Identifier: Apache-2.0 */
/* Boot loaders. New arguments and kernels get one trial boot, and become the default only after the health check. */
#pragma once

#include "agent/update/host/host.h"

/* The name in /boot of an initramfs that has not passed its trial boot yet. */
#define TRIAL_INITRAMFS "refit-trial.img"

/* Arrays of words: those that Refit added before, and those that it is to add. */
typedef struct {
    const GPtrArray *old;
    const GPtrArray *new;
} ArgumentChange;

typedef struct {
    ArgumentChange arguments;
    const char *kernel;        /* its release; NULL for the default one */
    bool new_initramfs;        /* KERNEL gets TRIAL_INITRAMFS in place of its own */
    const char *efi_partition; /* where that is mounted, if the trial's flag is there and not in /boot */
} Trial;

/* Which kernel boots by default. */
typedef struct {
    char *release;
    char *type;  /* later kernels of this type take over from RELEASE; with NULL, the host's own settings decide */
    bool pinned; /* no later kernel takes over */
} KernelChoice;

void kernel_choice_done(KernelChoice *choice);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KernelChoice, kernel_choice_done)

/* One entry of the menu, in GRUB's words: its paths are those of GRUB's file system, and may be variables. */
typedef struct {
    char *image;
    char *initramfs; /* separated by spaces */
    char *arguments;
    const char *variables; /* the file that has their values */
} BootEntry;

void boot_entry_done(BootEntry *entry);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BootEntry, boot_entry_done)

/* Loaders change no file themselves. They add to a map from path to new text, in which false removes the file. */
typedef struct {
    const char *name;
    const char *config;     /* GRUB's script */
    const char *flag_place; /* what GRUB has to write to, if the trial's flag is in /boot */
    const char *probe_tool;
    const char *update_tool;      /* puts a choice of kernel in effect; NULL if the files are enough */
    bool boots_uncleared_flag;    /* a flag in /boot that GRUB cannot clear would make every boot the trial */
    const char *const *templates; /* the host's files from which later kernels take their arguments, or NULL */
    const char *kernel_settings;  /* the host's file that says which kernels become the default, or NULL */
    bool (*is_present)(const Root *root);
    /* The default entry's arguments, spelt as the kernel will see them. */
    G_GNUC_WARN_UNUSED_RESULT char *(*read_arguments)(const Root *root, GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*start_trial)(const Root *root, Trial trial, Json *files, GError **error);
    /* Removes every trace of a trial from /boot, whether or not there was one. */
    G_GNUC_WARN_UNUSED_RESULT bool (*end_trial)(const Root *root, Json *files, GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*make_default)(const Root *root, ArgumentChange change, Json *files,
                                                   GError **error);
    G_GNUC_WARN_UNUSED_RESULT bool (*read_choice)(const Root *root, KernelChoice *ret_choice, GError **error);
    /* If it adds `config` to FILES, the update tool need not run. */
    G_GNUC_WARN_UNUSED_RESULT bool (*choose_kernel)(const Root *root, KernelChoice choice, Json *files, GError **error);
    /* What the next boot starts: the trial if there is one, or else the default. */
    G_GNUC_WARN_UNUSED_RESULT bool (*read_next_entry)(const Root *root, BootEntry *ret_entry, GError **error);
} BootLoader;

extern const BootLoader BOOT_LOADER_BLS, BOOT_LOADER_GRUB;

/* LINE without the last occurrence of each old word, and with the new words at its end. SPELL may quote a word. */
char *boot_edit_arguments(const char *line, ArgumentChange change, char *(*spell)(const char *word));

/* TEXT, with TRIAL_INITRAMFS where it names the initramfs of TRIAL's kernel, if TRIAL asks for that. */
char *boot_edit_initramfs(const char *text, Trial trial);

/* The shell script TEXT, with OURS, which may be NULL, as its last line and the only one with MARK. */
char *boot_edit_marked_line(const char *text, const char *mark, const char *ours);

/* GRUB's fixed-size environment block: EXISTING, or an empty one, with NAME set to VALUE or removed. */
char *boot_edit_environment(const char *existing, const char *name, const char *value);

/* A whole file's text, or NULL if it is absent or unreadable. */
G_GNUC_WARN_UNUSED_RESULT char *boot_read(const Root *root, const char *path, GError **error);

/* Writes a loader's map of files durably, in its order. */
G_GNUC_WARN_UNUSED_RESULT bool boot_write(const Root *root, Json *files, GError **error);
