/* The explanations in docs/codes.md, which is built into the command. */
#ifndef CLI_COMMANDS_EXPLAIN_H
#define CLI_COMMANDS_EXPLAIN_H

#include "analyzer/codes.h"

/* Without the examples. */
const char *explain_in_words(Arena *arena, Code code);

#endif
