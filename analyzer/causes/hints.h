/* What a client of the public builder knows about the user's model and code, beyond the graph. None
 * of it changes a verdict. It decides which tensor is blamed, and what a fix calls it. */
#ifndef ANALYZER_CAUSES_HINTS_H
#define ANALYZER_CAUSES_HINTS_H

#include "analyzer/causes/weight_groups.h"
#include "analyzer/typing/edge.h"

/* An expression of the user's for a module, or for a subtree of the inputs. */
typedef struct {
    const Site *site;
    const char *path; /* "" for the whole model */
    const char *text;
} ModuleName;

/* What the ops so far have shown of the model. */
typedef struct {
    DTypeSet inputs;
    DType autocast; /* of the last region that ran an op */
    struct {
        DType dtype;
        int64_t count;
    } largest_input; /* in JAX, where it is taken to be a weight */
} GraphFacts;

typedef struct Hints {
    Arena *arena;
    const Source *sources;
    Map libraries; /* a set of files, by name */

    WeightTree model;               /* all its weights, whether or not an op reads them */
    Map weights;                    /* each Weight, by its first name */
    ARRAY(const Weight *) declared; /* those that are in the graph */
    DTypeSet hinted_inputs;
    GraphFacts graph;
    DType model_dtype; /* a cache: DT_NO_DTYPE until it is asked for */

    /* The user's expressions, as Strings. The key is a place with an edge or a module, or a place
     * with a root and a dtype. */
    Map by_edge, by_root;
    ARRAY(ModuleName) modules;
    Map known_modules;
    ARRAY(const Promotion *) promotions;
} Hints;

Hints *hints_new(Arena *arena);

typedef struct {
    GraphFacts graph;
    int weights, declared, promotions;
} HintsMark;

/* Rewinding forgets what was learned from ops since the mark. What the client said stays. */
HintsMark hints_mark(const Hints *hints);
void hints_rewind(Hints *hints, const HintsMark *mark);

/* ---- The model ---------------------------------------------------------------------------- */

/* `names` has all those of a tied weight, and is copied. A second weight of that name is ignored.
 */
void hints_add_weight(Hints *hints, const char *const *names, int count, DType dtype, int rank);
void hints_add_input(Hints *hints, DType dtype);

/* Called with the edge of each input and parameter that enters the graph. */
void hints_declare(Hints *hints, const Origin *origin, const Edge *edge);

/* The float dtype that the weights were meant to have. Without weights, it is that of the float
 * inputs, if they agree. DT_NO_DTYPE if none is known. */
DType hints_model_dtype(Hints *hints);

/* The dtype that the model mostly works in. Where two meet, the other is the suspect. */
DType hints_prevailing(Hints *hints);

/* The weight that an origin declares, or NULL. */
const Weight *hints_weight(const Hints *hints, const Origin *origin);

/* ---- The user's code ---------------------------------------------------------------------- */

/* Each says what `text`, an expression on the site's line, stood for. */
void hints_name_value(Hints *hints, const Site *site, const Edge *edge, const char *text);
void hints_name_module(Hints *hints, const Site *site, const char *path, const char *text);

/* An expression on the site's line for the edge, or NULL. `hints` may be NULL. */
const char *hints_value_name(const Hints *hints, const Site *site, const Edge *edge);

/* The expressions on that line that have the edge's dtype for the same reason as it has. */
Strings hints_names_of_same_root(const Hints *hints, const Site *site, const Edge *edge);

/* The edge's own name, or else the only name on the line that has the same root. The edge may have
 * none because a tracer reshaped the operand, or a module on the line computed it. */
const char *hints_likely_name(const Hints *hints, const Site *site, const Edge *edge);

/* An expression for the module or weight with this dotted path. `*site` says on which line; if it
 * is NULL, it is set to the latest line of the user's that has one. NULL if there is none. */
const char *hints_path_name(const Hints *hints, const Site **site, const char *path);

void hints_add_library(Hints *hints, const char *file);
bool hints_in_library(const Hints *hints, const Span *span);

#endif
