/* Checks the graphs of one model file. */
#ifndef ANALYZER_ANALYZER_H
#define ANALYZER_ANALYZER_H

#include "analyzer/diagnostic.h"
#include "graph/tensor_file.h"

/* Text that stands in for a file's content, as an editor's unsaved buffer does. */
typedef struct {
    const char *path, *text;
    size_t length;
} UnsavedText;

typedef struct {
    const char *path;
    ARRAY(const char *) compiler_flags; /* -I, -D and their like, for libclang */
    const char *graph;                  /* the one to check, or NULL for all */
    Configuration settings;             /* from --set */
    ARRAY(const TensorFile *) weights;  /* the model is checked against each */
    const char *weights_prefix;         /* "NEW" or "OLD=NEW", to rename parameters; or NULL */
    int world_size;                     /* 0 for the default, which is 2 */
    bool keep_graphs;                   /* whether to fill in Variant.graph */
    ARRAY(UnsavedText) buffers;         /* for the model file, or for headers */
    int parse_seconds;                  /* the C parser's deadline; 0 scales it to the file */
} CheckOptions;

/* One graph in one configuration, on one rank. Ranks that behave alike have one between
 * them, that of the lowest. With `keep_graphs` they are alike only if none calls dt_rank. */
typedef struct {
    const char *name;
    Configuration configuration; /* every choice and flag that it met, fixed ones too */
    int rank;
    bool failed;  /* an error stands in it; its graph has only the edges that could be typed */
    Graph *graph; /* NULL unless asked for */
} Variant;

typedef struct {
    Diagnostics diagnostics;
    ARRAY(Variant) variants;
    ARRAY(const char *) unused_settings; /* names in `settings` that no graph here has */
} Analysis;

/* Errors in the model, C errors included, are diagnostics, and the status is then DTYPEC_OK. It
 * fails only if the check could not be made: an unreadable file, no libclang, no graph of that
 * name, a setting with a value that it cannot have. A file with no graph has no variants. */
Status analyze(Arena *arena, const CheckOptions *options, Analysis *analysis, Error *error);

#endif
