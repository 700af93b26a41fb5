/* SPDX-License-Identifier: Apache-2.0 */
/* What cards, their tools and their BMCs say. */
#include "common/util/text.h"
#include "hw/bluefield/bfb.h"
#include "hw/bluefield/firmware.h"
#include "hw/bluefield/flavor.h"
#include "hw/bluefield/install_log.h"
#include "hw/bluefield/nvconfig.h"
#include "hw/bluefield/redfish.h"
#include "hw/bluefield/reset.h"
#include "hw/bluefield/rshim_misc.h"
#include "hw/models.h"
#include "hw/pci.h"
#include "hw/report.h"
#include "hw/scan.h"
#include "hw/vpd.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scripted_host.h"

static bool read_at(size_t offset, uint8_t *buffer, size_t size, void *input)
{
    size_t whole = 0;
    const uint8_t *data = g_bytes_get_data(input, &whole);
    return data && offset <= whole && size <= whole - offset && memcpy(buffer, data + offset, size);
}

static bool fuzz_vpd(GBytes *input)
{
    Vpd vpd = {0};
    vpd_read(&vpd, read_at, input);
    g_assert(!vpd.serial || !strpbrk(vpd.serial, "/. \n"));
    g_assert(g_str_is_ascii(vpd.product ?: "") && g_str_is_ascii(vpd.part_number ?: ""));
    bool has_serial = vpd.serial != NULL;
    vpd_done(&vpd);
    return has_serial;
}

static ImageFacts *read_image(GBytes *input, size_t piece)
{
    GError *error = NULL;
    g_autoptr(BfbReader) reader = bfb_reader_new();
    size_t size = 0;
    const char *data = g_bytes_get_data(input, &size);
    for (size_t at = 0; at < size; at += piece)
        if (!fuzz_check(bfb_reader_feed(data + at, MIN(piece, size - at), reader, &error), &error))
            return NULL;
    ImageFacts *facts = bfb_reader_finish(reader, &error);
    fuzz_check(facts, &error);
    return facts;
}

static bool fuzz_bfb(GBytes *input)
{
    g_autoptr(ImageFacts) image = read_image(input, MIB);
    g_autoptr(ImageFacts) image_in_pieces = read_image(input, 7);
    g_autoptr(Json) whole = image ? record_to_json(&IMAGE_FACTS_RECORD, image) : NULL;
    g_autoptr(Json) in_pieces = image_in_pieces ? record_to_json(&IMAGE_FACTS_RECORD, image_in_pieces) : NULL;
    g_assert(json_object_equal(whole, in_pieces));
    GError *error = NULL;
    fuzz_check(!image || bfb_check_chip(image, 3, &error), &error);
    bfb_version(image, 3, COMPONENT_SYSTEM);
    return image != NULL;
}

static bool fuzz_rshim(GBytes *input)
{
    g_auto(InstallLog) log = {.nic_mode = g_bytes_get_size(input) % 2};
    for (char *part; (part = fuzz_take()); g_free(part)) {
        RshimStatus status = {0};
        rshim_misc_read_status(part, &status);
        g_free(status.address);
        g_free(status.settings);

        g_autoptr(GPtrArray) lines = rshim_misc_read_log(part);
        ARRAY_FOREACH (const char, line, lines) {
            g_assert(!strpbrk(line, "\033\r\n"));
            install_log_feed(&log, line);
        }
        /* A system that came up without an installer's end is never taken for a success. */
        g_assert(!log.booted || log.finished || log.failure_is_final);
    }
    return log.finished;
}

static bool fuzz_tools(GBytes *input)
{
    GError *error = NULL;
    g_autoptr(Json) spec = fuzz_document(fuzz_take());
    g_autoptr(Json) flavor = flavor_check(spec, NULL, &error);
    if (!fuzz_check(flavor, &error))
        return false;

    Runner runner = {0};
    char address[] = "0000:03:00.0";
    g_autoptr(GPtrArray) ports = g_ptr_array_new();
    g_ptr_array_add(ports, address);
    g_ptr_array_add(ports, address);
    Dpu dpu = {address, ports, .model = model_named("BlueField-2"),
               .mode = g_bytes_get_size(input) % 2 ? CARD_MODE_NIC : CARD_MODE_DPU};
    g_autofree char *description = nvconfig_description(&runner, &dpu);
    fuzz_check(flavor_check_memory(flavor, flavor_memory_from_description(description), &error), &error);
    flavor_says_yes(flavor, "WITH_NIC_FW_UPDATE", true);
    nvconfig_read_mode(&runner, &dpu);

    g_auto(SettingsDiff) diff = {0};
    fuzz_check(nvconfig_write(&runner, &dpu, flavor, &diff, &error), &error);
    g_auto(Firmware) card = {0};
    g_auto(Firmware) image = {0};
    if (fuzz_check(firmware_query_card(&runner, address, &card, &error), &error))
        g_assert(!fuzz_check(firmware_query_image(&runner, "image", &card, &image, &error), &error) ||
                 str_equal(card.psid, image.psid));
    g_assert(reset_choose(&runner, &dpu, RESET_FIRMWARE) >= RESET_FIRMWARE);
    return true;
}

static char *serve_image(GBytes *trailer, void *userdata, GError **error)
{
    return g_strdup("192.0.2.2/image");
}

static bool has_reported(void *userdata)
{
    return false;
}

static bool fuzz_redfish(GBytes *input)
{
    GError *error = NULL;
    g_autoptr(ImageFacts) image = record_new(&IMAGE_FACTS_RECORD);
    image->has_installer = true;
    g_hash_table_insert(image->versions, g_strdup("BF3_BSP"), g_strdup("4.9.0"));
    BmcInstall install = {.bmc = {"192.0.2.1", 443, "root", "password", .pinned_key = "sha256//"},
                          .serial = "MT1",
                          .model = model_named("BlueField-3"),
                          .target = &(DpuTarget){.image = image},
                          .timeout = HOUR,
                          .cancelled = &(int){0},
                          .before = &(BmcVersions){.firmware = (char[]){"4.8.0"}, .system = (char[]){"old"}},
                          .report_url = "http://192.0.2.2/report",
                          .serve_image = serve_image,
                          .has_reported = has_reported};
    BmcOutcome outcome = {0};
    bool installed = fuzz_check(redfish_install(&install, &outcome, &error), &error);
    record_free(outcome.installed);
    install.model = NULL;
    fuzz_check(redfish_read_back(&install, &error), &error);
    return installed;
}

#define SERIAL "MT0000X12345"
#define FUNCTION PCI_DEVICES "/0000:03:00.0/"

static void add_card(void)
{
    static const char vpd[] = "\x82\x04\0card\x90\x0f\0SN\x0c" SERIAL "\x78  ";
    static const char *const attributes[][2] = {{FUNCTION "vendor", "0x15b3"},
                                                {FUNCTION "device", "0xa2dc"},
                                                {FUNCTION "class", "0x020000"},
                                                {FUNCTION "config", ""}};
    for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
        scripted_host_write(attributes[i][0], attributes[i][1], strlen(attributes[i][1]));
    scripted_host_write(FUNCTION "vpd", vpd, sizeof vpd);
}

/* Whatever the tools print, the device report shows neither the card's serial nor a hardware address. */
static bool fuzz_report(GBytes *input)
{
    g_autoptr(ScriptedHost) host = scripted_host_new();
    add_card();
    g_free(scripted_host_advance());
    /* Reading an rshim forks. */
    g_autoptr(GPtrArray) functions = root_exists(host->root, "/dev") ? NULL : pci_scan(host->root, dpu_owns_function);
    const PciFunction *function = array_element(functions, 0);
    if (!function || functions->len > 1 || !str_equal(function->vpd.serial, SERIAL))
        return false;

    g_autoptr(Json) report = card_report_collect(&host->runner);
    Json *answers = json_at(json_object_array_get_idx(json_at(report, "cards"), 0), "answers");
    bool masked = false;
    JSON_FOREACH_MEMBER (tool, answer, answers) {
        const char *text = json_as_string(answer);
        g_assert(g_utf8_validate(text, -1, NULL) && !strstr(text, SERIAL));
        g_assert(!g_regex_match_simple("(^| )([[:xdigit:]]{2}:){5}[[:xdigit:]]{2}( |$)", text, G_REGEX_RAW, 0));
        masked |= strstr(text, "MASKED") != NULL;
    }
    return masked;
}

const FuzzTarget CARD_TARGETS[] = {{"vpd", fuzz_vpd},
                                   {"bfb", fuzz_bfb},
                                   {"rshim", fuzz_rshim},
                                   {"tools", fuzz_tools},
                                   {"redfish", fuzz_redfish},
                                   {"report", fuzz_report},
                                   {0}};
