/* The table of options, which the parser, the help, the man page and the completions all read. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/command.h"

/* How a value is read, and the type of the field in Arguments that takes it. */
typedef enum {
    VALUE_NONE,    /* bool */
    VALUE_STRING,  /* const char * */
    VALUE_STRINGS, /* Strings: the option may be repeated */
    VALUE_SUFFIX,  /* Strings: likewise, and the value is the rest of the same word */
    VALUE_NUMBER,  /* uint64_t, from `least` to `most` */
    VALUE_WORD,    /* int: the word's place in the placeholder, "auto|cpu|cuda" */
    VALUE_ARCH,    /* int: 90 for sm_90 */
    VALUE_SETTING, /* Configuration */
} ValueKind;

typedef struct {
    const char *name;
    const char *placeholder; /* what the help calls the value */
    ValueKind kind;
    size_t field;
    unsigned commands; /* that take it */
    const char *help;

    const char *alias;
    unsigned required_by;
    unsigned needs_source; /* the commands in which it means nothing for a .dtg file */
    uint64_t least, most;
    const int *meanings; /* of the words, if not their places */
} Option;

extern const Option options[];
extern const int option_count;

const char *option_usage(Arena *arena, const Option *option); /* "-j, --jobs N" */

/* Its placeholder tells. */
bool option_takes_path(const Option *option);

#endif
