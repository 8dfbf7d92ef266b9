/* A graph as a picture for Graphviz: what is marked (picture_trace.c), what is folded away
 * (picture_fold.c), and how it looks (picture_dot.c). */
#ifndef REPORT_PICTURE_H
#define REPORT_PICTURE_H

#include "analyzer/analyzer.h"
#include "base/text.h"

/* The first variant with an error, else the first with a warning, else the first. */
const Variant *picture_choose(const Analysis *analysis, const Diagnostics *diagnostics);

/* Appends the DOT. The variant has its graph and its located types. */
void picture_write(Text *text, const Variant *variant, const Diagnostics *diagnostics, bool unfold);

/* ---- Between the stages ------------------------------------------------------------------- */

typedef enum {
    LOOK_BOX,    /* of its own */
    LOOK_LINE,   /* a parameter or literal, or a cast or view of one: a line in each user's box */
    LOOK_JOINED, /* a view that shares the box of the next view, its only user */
    LOOK_HIDDEN,
} Look;

/* How one node is drawn. */
typedef struct {
    Look look;
    int users;
    bool is_cause, is_culprit; /* of a finding: where its path starts, and where it ends */
    bool on_path;
    int drawn_as; /* the node that stands for it in a layer that is drawn, or else itself */
    const struct Cluster *folded_into; /* the innermost such layer, or NULL */
} Figure;

/* A run of nodes in one scope. */
typedef struct Cluster {
    const char *scope;
    int begin, end;
    int repeats; /* how many more like it follow, which are not drawn */
    const char *last_scope;
    int repeats_end;
    ARRAY(struct Cluster *) children;
} Cluster;

/* A diagnostic, and the nodes that lead into it. */
typedef struct {
    const Diagnostic *diagnostic;
    ARRAY(int) culprits;
} Callout;

typedef struct {
    Arena *arena;
    const Variant *variant;
    const Node *const *nodes;
    int count;
    Figure *figures; /* by id */
    ARRAY(Callout) callouts;
    Cluster root;
} Picture;

/* Adds a callout for each diagnostic that holds in the variant, and marks the paths to it. */
void picture_trace(Picture *picture, const Diagnostics *diagnostics);

/* Chooses the looks and makes the clusters. With `unfold`, every op keeps its box. */
void picture_fold(Picture *picture, bool unfold);

#endif
