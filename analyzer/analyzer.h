/* Checks the graphs of one model file. This is the entry to the C front end, analyzer/c/.
 * docs/checker.md is a guide to all of analyzer/. */
#ifndef ANALYZER_ANALYZER_H
#define ANALYZER_ANALYZER_H

#include "analyzer/diagnostic.h"
#include "formats/tensor_file.h"

/* Text that stands in for a file's content, as an editor's unsaved buffer does. */
typedef struct {
    const char *path, *text;
    size_t length;
} UnsavedText;

typedef struct {
    const char *path;
    Strings compiler_flags;            /* -I, -D and their like, for libclang */
    const char *graph;                 /* the one to check, or NULL for all */
    Configuration settings;            /* from --set */
    ARRAY(const TensorFile *) weights; /* the model is checked against each */
    const char *weights_prefix;        /* "NEW" or "OLD=NEW", to rename parameters; or NULL */
    int world_size;                    /* 0 for the default, which is 2 */
    int threads;                       /* for configurations, at most; 0 for one per core */
    bool keep_graphs;                  /* whether to fill in Variant.graph */
    bool keep_located_types;           /* whether to fill in Variant.located_types */
    bool trust_fixes;                  /* do not test them: faster, but some may not work */
    ARRAY(UnsavedText) buffers;        /* for the model file, or for headers */
    int64_t max_steps;                 /* for all the runs of a graph; 0 for the default */
    int parse_seconds;                 /* the C parser's deadline; 0 scales it to the file */
} CheckOptions;

typedef enum {
    LOCATED_VALUE,    /* of an expression */
    LOCATED_DECLARED, /* of a variable or parameter at first; the span is empty, at its name */
    LOCATED_ASSIGNED, /* of what is left of an `=`, afterwards */
} LocatedTypeKind;

/* A type that a tensor had at one place in the source. */
typedef struct {
    LocatedTypeKind kind;
    const Span *span;
    const Span *call;   /* that led to the function; NULL in the graph's own */
    const char *caller; /* the function in which that call stands */
    DType dtype;
    bool weak;
    Shape shape;
    int node; /* the id of the first that had this type here, or -1 if it was pruned */
} LocatedType;

typedef ARRAY(LocatedType) LocatedTypes;

/* One graph in one configuration, on one rank. Ranks that behave alike share the variant of
 * the lowest. With `keep_graphs`, they are alike only if none calls dt_rank. */
typedef struct {
    const char *name;
    Configuration configuration; /* every choice and flag that it met, fixed ones too */
    int rank;
    bool failed;  /* it has an error, so its graph has only the ops that could be typed */
    Graph *graph; /* NULL unless asked for */
    LocatedTypes located_types;
} Variant;

typedef struct {
    Diagnostics diagnostics;
    ARRAY(Variant) variants;
    Strings unused_settings; /* names in `settings` that no graph here has */
    Strings files;           /* the model file and all that it includes */
} Analysis;

/* Errors in the model, C errors included, are diagnostics, and the status is then DTYPEC_OK. It
 * fails only if the check could not be made: an unreadable file, no libclang, no graph of that
 * name, a setting with a value that it cannot have. A file with no graph has no variants. */
Status analyze(Arena *arena, const CheckOptions *options, Analysis *analysis, Error *error);

/* Makes later checks start sooner, here and in forked processes. Call it while there is one thread.
 * If it fails, the first check will say why. */
void analyzer_warm_up(void);

#endif
