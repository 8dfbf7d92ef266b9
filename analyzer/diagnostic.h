/* What the analyzer has to say about a model, as data. report/ renders it. */
#ifndef ANALYZER_DIAGNOSTIC_H
#define ANALYZER_DIAGNOSTIC_H

#include "graph/graph.h"

/* A range of source text. `location` is the place that messages show. `path`, `begin` and `end` say
 * where the text really is, which differs after #line or in a macro. `path` is NULL if the text is
 * unknown. */
typedef struct {
    Location location;
    const char *path;
    int begin, end;           /* byte offsets */
    int end_line, end_column; /* as a client of the builder gave them; else 0 */
} Span;

typedef enum { SEVERITY_WARNING, SEVERITY_ERROR } Severity;
typedef enum { NOTE_CAUSE, NOTE_ORIGIN, NOTE_CALL, NOTE_RELATED } NoteKind;

typedef struct {
    NoteKind kind;
    Span span;
    const char *message;
    const char *function; /* in which it stands, or NULL */
} Note;

/* A word to print under part of the offending line: an operand's dtype. */
typedef struct {
    Span span;
    const char *text;
} Label;

typedef ARRAY(Label) Labels;

typedef struct {
    Span span;
    const char *replacement;
} Edit;

typedef ARRAY(Edit) Edits;

typedef struct {
    const char *message;
    Edits edits;         /* may be empty: then it is advice */
    const char *operand; /* of a cast: the expression, or NULL if it has no name */
    DType dtype;         /* of a cast; else DT_NO_DTYPE */
} Fix;

/* A place where ops fail for one cause, and how many of them do. */
typedef struct {
    Span span;
    const char *function;
    int count;
} Occurrence;

/* A choice, flag or size with its value as people write it: "bf16", "true", "8". */
typedef struct {
    const char *name, *value;
} Setting;

typedef ARRAY(Setting) Configuration;
typedef ARRAY(Configuration) Configurations;

/* Adds the setting, or replaces the one of its name. */
void configuration_set(Arena *arena, Configuration *configuration, Setting setting);

typedef struct {
    Severity severity;
    const char *code; /* "operand-mismatch" */
    const char *message;
    Span span;
    const char *graph; /* NULL for a C error */

    /* Where the finding holds, and where it does not. For a model file, both name only the
     * settings that matter, and both are empty if it holds in every configuration. For several
     * configurations of the builder, each is listed in one or the other. */
    Configurations when, unless;

    Labels labels;
    ARRAY(Note) notes;
    ARRAY(Fix) fixes;
    Strings remarks; /* closing lines: "PyTorch would stop with: ..." */

    /* Only the public builder's diagnostics have the rest. See dtypec_finding. */
    bool is_python, in_library;
    const char *function, *scope;
    ARRAY(Occurrence) occurrences;

    /* For an op inside a library. The checker sets `own_call`, the innermost call that is the
     * user's. To be rendered, that becomes `span`, and the op's place becomes `library_location`.
     */
    const Note *own_call;
    Location library_location;
} Diagnostic;

typedef ARRAY(Diagnostic) Diagnostics;

#endif
