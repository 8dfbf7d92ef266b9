/* Places in the user's source, in any language. Each front end makes them from what it has: the C
 * evaluator from syntax trees, and the public builder from files, lines and columns. */
#ifndef ANALYZER_SITE_H
#define ANALYZER_SITE_H

#include "analyzer/diagnostic.h"

/* The text of a file, in a linked list. */
typedef struct Source {
    const char *path; /* the very pointer that spans hold */
    const char *text; /* a NUL follows it */
    int length;
    const struct Source *next;
} Source;

/* The file in which a span lies, or NULL. */
const Source *source_containing(const Source *sources, const Span *span);

/* Whether they are the same range of the same file. They may come from different builders. */
bool span_equal(const Span *a, const Span *b);

/* C, or Python with one framework. See wording.h. */
typedef enum { DIALECT_C, DIALECT_TORCH, DIALECT_JAX, DIALECT_PADDLE, DIALECT_NUMPY } Dialect;

/* One execution of an expression, with the calls that led to it. A line that runs twice has two
 * sites, which share their span.
 *
 * A span whose file's text is unknown has no `path`. Its `begin` is then made up from its line
 * and column, so it still tells places in that file apart, and orders them. */
typedef struct Site {
    const Span *span;
    const char *function; /* in which it stands, or NULL */
    const struct Site *caller;
    bool is_builtin; /* the function is one of dtypec's own C library */

    /* Only the public builder sets the rest. */
    Dialect dialect;
    bool is_formula;   /* the op is one of several that stand for one kernel of the framework */
    int order;         /* how many ops were applied before this one */
    const char *op;    /* what the user's framework calls the op, or NULL */
    const char *scope; /* the path of the innermost scope, or NULL */
} Site;

/* Copies the chain of sites, but not the spans and strings that it points to. */
const Site *site_copy(Arena *arena, const Site *site);

/* 0 if they are the same; otherwise which comes first in the source, as strcmp has it. */
int site_compare(const Site *a, const Site *b);

/* How the user wrote an operand. Where nothing is known, a pointer to this is NULL. */
typedef struct {
    const Span *span; /* for labels and edits, or NULL */
    const char *text; /* not terminated, or NULL */
    int length;
    bool is_pure; /* evaluating it a second time would have no effect */
} Spelling;

/* The operand's text, or NULL if that is unknown or too long for a message. */
const char *spelling_quote(Arena *arena, const Spelling *spelling);

#endif
