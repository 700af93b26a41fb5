/* SPDX-License-Identifier: Apache-2.0 */
/* A command is a CtlCommand in a file of its own, and a line here. */
#include "ctl/cli/command.h"

#define ALL_COMMANDS(X)                                                                                                \
    X(COMMAND_INVENTORY)                                                                                               \
    X(COMMAND_VALIDATE)                                                                                                \
    X(COMMAND_PLAN)                                                                                                    \
    X(COMMAND_APPLY)                                                                                                   \
    X(COMMAND_CAPTURE)                                                                                                 \
    X(COMMAND_ROLLBACK)                                                                                                \
    X(COMMAND_HISTORY)                                                                                                 \
    X(COMMAND_LOGS)                                                                                                    \
    X(COMMAND_DPU_INSTALL)                                                                                             \
    X(COMMAND_DOCTOR)                                                                                                  \
    X(COMMAND_STATUS)                                                                                                  \
    X(COMMAND_WHY)                                                                                                     \
    X(COMMAND_CARDS)                                                                                                   \
    X(COMMAND_WAIT)                                                                                                    \
    X(COMMAND_PAUSE)                                                                                                   \
    X(COMMAND_RESUME)                                                                                                  \
    X(COMMAND_RETRY)                                                                                                   \
    X(COMMAND_REBOOT)                                                                                                  \
    X(COMMAND_MAINTENANCE_START)                                                                                       \
    X(COMMAND_MAINTENANCE_END)                                                                                         \
    X(COMMAND_EXPORT)                                                                                                  \
    X(COMMAND_RESTORE)                                                                                                 \
    X(COMMAND_COMPLETION)

#define DECLARE(name) extern const CtlCommand name;
ALL_COMMANDS(DECLARE)

#define ADDRESS(name) &(name),
const CtlCommand *const COMMANDS[] = {ALL_COMMANDS(ADDRESS) NULL};
