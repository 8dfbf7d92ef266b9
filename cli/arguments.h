/* The command line, parsed. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "analyzer/diagnostic.h"
#include "formats/tensor_file.h"

enum { LARGEST_WORLD_SIZE = 1 << 20 };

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

    int format, target, device, arch;
    bool fix, unfold;
    Strings inputs;
    const char *output, *depfile;
    uint64_t seed, threads, jobs;

    bool stdio;
    uint64_t client_process;
} Arguments;

/* `words` does not include the program's name. On success the command has the files and options
 * that it needs, and none that it would ignore, unless help or the version was asked for. */
Status arguments_parse(Arena *arena, const char *const *words, int count, Arguments *arguments,
                       Error *error);

/* Fails if writing the command's output would replace `input`, which may be NULL. */
Status arguments_protect(const Arguments *arguments, const char *input, Error *error);
Status arguments_protect_tensors(const Arguments *arguments, const TensorFile *input, Error *error);

/* Whether the path names a built graph, rather than C source. */
bool is_dtg_path(const char *path);

bool is_npy_path(const char *path);

/* Whether both name one regular file. Either may be NULL. */
bool is_same_file(const char *a, const char *b);

/* Decimal digits and nothing else. False if the number does not fit. */
bool parse_number(const char *text, uint64_t *number);

#endif
