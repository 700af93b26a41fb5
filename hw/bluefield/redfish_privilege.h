/* SPDX-License-Identifier: Apache-2.0 */
/* What a card lets its host do, as its BMC shows and sets it. */
#pragma once

#include "hw/bluefield/redfish_card.h"

/* Whether this card can keep its host out at all. It changes nothing. */
G_GNUC_WARN_UNUSED_RESULT bool privilege_check_restrictable(BmcCard *card, GError **error);
/* Asks the card to keep its host out. That is wholly in force only after a power cycle of the host. */
G_GNUC_WARN_UNUSED_RESULT bool privilege_restrict(BmcCard *card, GError **error);
/* Fails with ERROR_NOT_IN_EFFECT unless it is in force. */
G_GNUC_WARN_UNUSED_RESULT bool privilege_check_restricted(BmcCard *card, GError **error);
