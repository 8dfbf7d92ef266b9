/* The table of options, which the parser, the help, the man page and the completions all read. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/command.h"

/* How a value is read, and the type of the field in Arguments that takes it. */
typedef enum {
    OPTION_FLAG,    /* bool */
    OPTION_STRING,  /* const char * */
    OPTION_STRINGS, /* Strings: the option may be repeated */
    OPTION_SUFFIX,  /* Strings: repeatable, and the value is the rest of the same word */
    OPTION_NUMBER,  /* uint64_t, from `min` to `max` */
    OPTION_WORD,    /* int: the word's index in the placeholder, "auto|cpu|cuda" */
    OPTION_ARCH,    /* int: 90 for sm_90 */
    OPTION_SETTING, /* Configuration */
} OptionKind;

typedef struct {
    const char *name;
    const char *placeholder; /* what the help calls the value */
    OptionKind kind;
    size_t field;
    unsigned commands; /* that take it */
    const char *help;

    const char *alias;
    unsigned required_by;
    unsigned needs_source; /* the commands in which it means nothing for a .dtg file */
    enum { ANY_OPERAND, ONLY_MODELS, ONLY_SCRIPTS } only_for; /* in check */
    uint64_t min, max;
    const int *meanings; /* the values of the words, if not their indices */
} Option;

extern const Option options[];
extern const int option_count;

const char *option_usage(Arena *arena, const Option *option); /* "-j, --jobs N" */

/* Decided by its placeholder, such as FILE or DIR. */
bool option_takes_path(const Option *option);

#endif
