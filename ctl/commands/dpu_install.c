/* SPDX-License-Identifier: Apache-2.0 */
#include <stdio.h>

#include "agent/update/devices/cards.h"
#include "common/kube/manifest.h"
#include "common/protocol/node.h"
#include "common/util/cache.h"
#include "common/util/digest.h"
#include "common/util/log.h"
#include "coordinator/model/dpu_set.h"
#include "ctl/host/local.h"
#include "ctl/output/output.h"
#include "hw/models.h"

static const Option OPTION_DPU = {"dpu", "Only this card (all)", "SERIAL|ADDRESS"};
static const Option OPTION_FLAVOR = {"flavor", "A manifest with a DPUFlavor", "FILE"};
static const Option OPTION_FORCE = {"force", "Also on a card that has this image already"};
static const Option OPTION_TAKE_RSHIM = {"take-rshim", "Take rshim from a card's BMC that holds it"};

static Json *load_flavor(const Ctl *ctl, const CardDriver *driver, GError **error)
{
    const char *file = ctl_text(ctl, &OPTION_FLAVOR);
    g_autoptr(GPtrArray) manifests = file ? manifest_load_all(STRV(file), error) : NULL;
    Json *found = NULL;
    ARRAY_FOREACH (const Manifest, manifest, manifests) {
        if (manifest_is(manifest, &RESOURCE_DPU_FLAVOR) && found)
            return fail_null(error, ERROR_INVALID_MANIFEST, "%s holds more than one DPUFlavor", file);
        found = manifest_is(manifest, &RESOURCE_DPU_FLAVOR) ? manifest->object : found;
    }
    if (file && !found)
        return manifests ? fail_null(error, ERROR_INVALID_MANIFEST, "%s holds no DPUFlavor", file) : NULL;
    if (resource_annotation(found, ANNOTATION_NIC_FIRMWARE))
        return fail_null(error, ERROR_UNSUPPORTED,
                         ANNOTATION_NIC_FIRMWARE " needs the coordinator, which pins the file");

    g_autoptr(GPtrArray) ignored = array_new(g_free);
    Json *flavor = driver->check_flavor(json_at(found, "spec"), ignored, error);
    ARRAY_FOREACH (const char, path, ignored)
        log_warning("The DPUFlavor's %s is not honoured.", path);
    return flavor;
}

static bool is_called(const Dpu *dpu, const char *name)
{
    g_autofree char *address =
        g_strconcat(strchr(name, ':') == strrchr(name, ':') ? "0000:" : "", name, strchr(name, '.') ? "" : ".0", NULL);
    return str_equal(dpu->serial, name) || pci_same_slot(dpu->address, address);
}

static GPtrArray *choose_cards(const Ctl *ctl, const GPtrArray *dpus, GError **error)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    STRV_FOREACH (name, ctl_list(ctl, &OPTION_DPU)) {
        size_t before = chosen->len;
        ARRAY_FOREACH (Dpu, dpu, dpus)
            if (is_called(dpu, name))
                g_ptr_array_add(chosen, dpu);
        if (chosen->len == before)
            return fail_null(error, ERROR_CARD_MISSING, "this host has no card %s; see refitctl inventory", name);
    }
    ARRAY_FOREACH (Dpu, dpu, dpus)
        if (!ctl_list(ctl, &OPTION_DPU) && dpu_driver(dpu))
            g_ptr_array_add(chosen, dpu);
    return chosen->len ? g_steal_pointer(&chosen)
                       : fail_null(error, ERROR_CARD_MISSING, "this host has no card that Refit can update");
}

static Target *make_target(const Ctl *ctl, Journal *journal, const GPtrArray *cards, const DpuTarget *wanted)
{
    g_autoptr(Json) content = dpu_target_to_json(wanted);
    g_autofree char *digest = digest_of_json(content, 12);
    g_autofree char *name = g_strconcat("local/", digest, NULL);
    const char *config = journal->current.config ?: CONFIG_ADOPTED;
    Target *target = target_new(NULL, config);
    target->name = target_name(config, journal->current.values, name);
    target->values = g_strdup(journal->current.values);
    target->repairs_cards = true;
    ARRAY_FOREACH (const Dpu, dpu, cards) {
        g_autofree char *serial = dpu_name(dpu);
        target_add_card(target, serial, name, content);
        CardRecord *record = cards_record(journal, serial);
        record_set_text(&record->address, dpu->address);
        if (ctl_flag(ctl, &OPTION_FORCE) || dpu->in_recovery) {
            record_set_text(&record->target, NULL);
            record_set_text(&record->install, NULL);
        }
    }
    return target;
}

/* On a terminal each card has a line, which is redrawn. Elsewhere each phase is logged. */
static void show_progress(const char *serial, CardJobPhase phase, int percent, void *userdata)
{
    Json *lines = userdata;
    if (json_length(lines))
        (void)fprintf(stderr, "\033[%zuA", json_length(lines));
    g_autofree char *bar = format_bar(phase <= CARD_JOB_PUSHING ? (size_t)percent : 100, 100);
    json_set(lines, serial,
             json_text_take(phase == CARD_JOB_PUSHING
                                ? g_strdup_printf("%s %s %d%%", bar, CARD_JOB_PHASE_NAMES[phase], percent)
                                : g_strdup_printf("%s %s", bar, CARD_JOB_PHASE_NAMES[phase])));
    JSON_FOREACH_MEMBER (card, line, lines)
        (void)fprintf(stderr, "\r%s %s\033[K\n", card, json_as_string(line));
}

static bool command_dpu_install(const Ctl *ctl, GError **error)
{
    const char *path = ctl->arguments[0];
    g_autoptr(GPtrArray) dpus = dpu_scan(ctl->host->root);
    g_autoptr(GPtrArray) cards = choose_cards(ctl, dpus, error);
    if (!cards)
        return false;
    /* The planner refuses any card that this driver is not for. */
    const CardDriver *driver = dpu_driver(cards->pdata[0]) ?: model_driver_named(NULL);
    g_autoptr(Json) flavor = load_flavor(ctl, driver, error);
    auto_fd fd = flavor ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return flavor && fail_errno(error, "cannot open %s", path);
    g_autoptr(ImageFacts) image = driver->inspect_image(fd, path, error);
    g_autoptr(Update) update = image ? update_open(ctl->host, false, error) : NULL;
    if (!update || !update_resume(update, error))
        return false;

    /* The cached copy lets the install start again after a power cut, and later serves as the last good image. */
    auto_fd images = store_open(ctl->host->root, STORE_IMAGES, error);
    if (images < 0 || !cache_import(images, fd, image->sha256, error))
        return false;

    g_autoptr(Json) lines = json_map();
    DpuTarget wanted = {.image = image,
                        .flavor = flavor,
                        .takes_device = ctl_flag(ctl, &OPTION_TAKE_RSHIM),
                        .driver_name = driver == model_driver_named(NULL) ? NULL : (char *)driver->name};
    g_autoptr(Target) target = make_target(ctl, update->journal, cards, &wanted);
    update->progress = (CardProgress){isatty(STDERR_FILENO) ? show_progress : NULL, lines};
    return local_apply(ctl, update, target, error);
}

const CtlCommand COMMAND_DPU_INSTALL = {
    .name = "dpu",
    .verb = "install",
    .arguments = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Install a BFB on this host's cards",
    .examples = STRV("refitctl dpu install bundle.bfb",
                     "refitctl dpu install bundle.bfb --dpu 0000:03:00.0 --flavor flavor.yaml --reboot"),
    .options = OPTIONS(&OPTION_DPU, &OPTION_FLAVOR, &OPTION_FORCE, &OPTION_TAKE_RSHIM, &OPTION_REBOOT),
    .run = command_dpu_install,
};
