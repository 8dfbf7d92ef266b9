/* What `dtypec generate` writes, all from the tables of commands and options. */
#ifndef CLI_COMMANDS_GENERATE_H
#define CLI_COMMANDS_GENERATE_H

#include "base/text.h"

void generate_man_page(Text *text);

void generate_bash(Text *text);
void generate_zsh(Text *text);
void generate_fish(Text *text);

/* The words that the command takes, with a space between each two. */
const char *generate_kinds(Arena *arena);

#endif
