/* SPDX-License-Identifier: Apache-2.0 */
#include "common/protocol/reason.h"

#include "common/util/text.h"

/* Wire format, which releases share: a message starts with these to be about a card, or to carry a cause. */
#define CARD_PREFIX "card "
#define TIMEOUT_PREFIX "gave up; "
enum {
    MAX_NAME_LENGTH = 63
};

// clang-format off
static const struct {
    const char *name;
    WaitClass class;
    const char *advice;
} reasons[REASON_COUNT] = {
#define X(id, name, class) [REASON_##id] = {name, ERROR_CLASS_##class == ERROR_CLASS_TRANSIENT ? WAIT_RETRY : WAIT_STALLED},
    ERROR_CODES(X)
#undef X
#define X(id, name, class, advice) [REASON_##id] = {name, WAIT_##class, advice},
    WAIT_REASONS(X)
#undef X
};
// clang-format on

/* For the few errors that need more than their class says. */
static const char *const error_advice[REASON_COUNT] = {
    [REASON_DRIFT] = "undo those changes, or set `drift: Repair` in the RolloutPolicy",
    [REASON_CARD_MISSING] = ("put the card back, or power-cycle its host; if it is gone for good, delete its DPU, or "
                             "its DPUDevice if that has refit.dev/node"),
    [REASON_BMC_REFUSED] = ("fix the BMC's Secret or the DPUDevice; then run refitctl retry, since a refused password "
                            "is not tried again by itself"),
    [REASON_INVALID_POLICY] = "correct the RolloutPolicy; refitctl validate checks it",
    [REASON_HOOK_FAILED] = "read the hook's log; then fix the hook or revert the target, or run refitctl retry",
};

const char *reason_name(Reason reason)
{
    return reasons[reason].name;
}

Reason reason_from_name(const char *name)
{
    for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
        if (reason != REASON_BRIEF && str_equal(reasons[reason].name, name))
            return reason;
    return REASON_UNKNOWN;
}

Reason reason_of_code(ErrorCode code)
{
    return (Reason)(REASON_NONE + 1 + code);
}

bool reason_is_error(Reason reason)
{
    return reason > REASON_NONE && reason < REASON_UNKNOWN;
}

bool reason_is_moving(Reason reason)
{
    return reasons[reason].class == WAIT_MOVING;
}

bool reason_retry_helps(Reason reason)
{
    return reasons[reason].class == WAIT_RETRY;
}

const char *reason_advice(Reason reason)
{
    return reasons[reason].advice ?: error_advice[reason];
}

Wait *wait_take(Reason reason, char *message)
{
    Wait *wait = g_new0(Wait, 1);
    wait->reason = reason;
    wait->message = message;
    return wait;
}

Wait *wait_from_error(const GError *error)
{
    return error ? wait_take(reason_of_error(error), g_strdup(error->message)) : NULL;
}

Wait *wait_from_card_error(const char *serial, const GError *error)
{
    Wait *wait = wait_new(reason_of_error(error), CARD_PREFIX "%s: %s", serial, error->message);
    wait->about_card = true;
    return wait;
}

Wait *wait_after_drain_timeout(const Wait *cause)
{
    g_autofree char *text = wait_to_text(cause);
    Wait *wait = wait_take(REASON_DRAIN_TIMEOUT, g_strconcat(TIMEOUT_PREFIX, text, NULL));
    wait->cause = wait_copy(cause);
    return wait;
}

Wait *wait_copy(const Wait *wait)
{
    if (!wait)
        return NULL;
    Wait *copy = g_memdup(wait, sizeof *wait);
    copy->message = g_strdup(wait->message);
    copy->unknown_name = g_strdup(wait->unknown_name);
    copy->cause = wait_copy(wait->cause);
    return copy;
}

void wait_free(Wait *wait)
{
    if (!wait)
        return;
    g_free(wait->message);
    g_free(wait->unknown_name);
    wait_free(wait->cause);
    g_free(wait);
}

void wait_replace(Wait **slot, Wait *wait)
{
    wait_free(*slot);
    *slot = wait;
}

const char *wait_name(const Wait *wait)
{
    return wait ? wait->unknown_name ?: reason_name(wait->reason) : NULL;
}

char *wait_to_text(const Wait *wait)
{
    if (!wait || wait->reason == REASON_BRIEF)
        return NULL;
    bool named = wait->reason != REASON_UNKNOWN || wait->unknown_name;
    g_autofree char *text = named ? g_strjoin(": ", wait_name(wait), wait->message, NULL) : g_strdup(wait->message);
    return text_printable(text ?: "", MAX_REASON_LENGTH);
}

static Wait *parse_without_cause(const char *text)
{
    size_t length = strspn(text, G_CSET_A_2_Z G_CSET_a_2_z);
    g_autofree char *name = length && length <= MAX_NAME_LENGTH && text[length] == ':' ? g_strndup(text, length) : NULL;
    Wait *wait = wait_take(name ? reason_from_name(name) : REASON_UNKNOWN,
                           g_strstrip(g_strdup(name ? text + length + 1 : text)));
    wait->unknown_name = wait->reason == REASON_UNKNOWN ? g_steal_pointer(&name) : NULL;
    wait->about_card = g_str_has_prefix(wait->message, CARD_PREFIX);
    return wait;
}

Wait *wait_parse(const char *text)
{
    Wait *wait = text ? parse_without_cause(text) : NULL;
    if (wait && wait->reason == REASON_DRAIN_TIMEOUT && g_str_has_prefix(wait->message, TIMEOUT_PREFIX))
        wait->cause = parse_without_cause(wait->message + strlen(TIMEOUT_PREFIX));
    return wait;
}

static void *read_wait(Json *json)
{
    return wait_parse(json_as_string(json));
}

static Json *write_wait(const void *wait)
{
    return json_text_take(wait_to_text(wait));
}

static void free_wait(void *wait)
{
    wait_free(wait);
}

const RecordCodec WAIT_CODEC = {read_wait, write_wait, free_wait};
