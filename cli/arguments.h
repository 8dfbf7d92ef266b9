/* The command line, parsed. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "driver/options.h"

enum { FORMAT_TEXT, FORMAT_JSON, FORMAT_SARIF, FORMAT_GITHUB, FORMAT_DOT };

/* These follow the order of the words in the table of options. */
enum { TARGET_CUDA, TARGET_PTX, TARGET_C, TARGET_PLAN };
enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA };

/* An option that was not given is zero. */
typedef struct {
    const struct Command *command; /* NULL only with `help` or `version` */
    Strings files;                 /* or whatever else the command takes */
    bool help, version, verbose;

    const char *project;
    bool no_project;
    Strings include_folders, macros;
    const char *build_folder;
    const char *graph;
    Configuration settings; /* no name twice */
    Strings weights;
    const char *weights_prefix;
    uint64_t world_size, rank, timeout;

    bool warnings_are_errors;
    Strings silenced_codes;
    const char *baseline, *write_baseline;
    bool no_baseline;

    Strings modules, signatures;
    const char *python, *gpu;
    uint64_t steps;
    bool has_script_arguments; /* "--" came after a script's name */
    Strings script_arguments;

    int format, target, device, arch;
    bool fix, unfold;
    Strings inputs;
    const char *output, *depfile;
    uint64_t seed, threads, jobs;

    bool stdio, check_scripts;
    uint64_t client_process;
} Arguments;

/* `words` does not include the program's name. On success the command has the files and options
 * that it needs, and none that it would ignore, unless help or the version was asked for. */
Status arguments_parse(Arena *arena, const char *const *words, int count, Arguments *arguments,
                       Error *error);

/* What the command line asks of the driver. */
DriverOptions arguments_for_driver(const Arguments *arguments);

/* Decimal digits and nothing else. False if the number does not fit. */
bool parse_number(const char *text, uint64_t *number);

#endif
