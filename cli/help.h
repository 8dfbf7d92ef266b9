/* What --help prints, from the tables of commands and options. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "base/text.h"
#include "cli/command.h"

/* For one command, or with NULL for the whole program. */
void help_write(Text *text, const Command *command);

#endif
