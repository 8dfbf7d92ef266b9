/* What is behind a dtypec_builder, for the files that define the functions of builder.h.
 *
 * The public dtypec_builder is a thin layer over the checker's own Builder (typing/builder.h). It
 * checks what a caller gives it, and keeps the tables that handles index. All its memory is in one
 * arena. */
#ifndef ANALYZER_BUILDER_STATE_H
#define ANALYZER_BUILDER_STATE_H

#include <dtypec/builder.h>

#include "analyzer/causes/hints.h"
#include "analyzer/typing/call.h"
#include "base/file.h"
#include "base/sized_struct.h"

/* What a dtypec_site stands for. */
typedef struct {
    Site site; /* each op that is applied there gets a copy */
    Span span;
    Spelling spelling; /* if it is an operand's */
    int depth;         /* of calls */
} SiteEntry;

/* What a dtypec_value stands for. */
typedef struct {
    const Edge *edge;       /* NULL after a rewind past it */
    const Site *site;       /* of the op that gave it */
    const Finding *failure; /* if the edge is poisoned, the error that is the reason */
} ValueEntry;

/* What a dtypec_mark stands for. */
typedef struct {
    BuilderMark core;
    HintsMark hints;
    int live_values; /* how many there were */
    const struct Bracket *bracket;
    bool is_gone;
} MarkEntry;

struct dtypec_builder {
    Arena arena;
    dtypec_builder_options options;
    uint32_t serial; /* in each of its handles */

    Builder core;
    Findings findings;
    Trace trace;
    Groups groups;
    const struct Bracket *bracket; /* the innermost open branch or loop, or NULL */
    int op_count;                  /* numbers the sites of ops */

    const Source *sources;
    Map files; /* sites.c's records, by name */
    ARRAY(const SiteEntry *) sites;
    ARRAY(ValueEntry) values;
    ARRAY(MarkEntry) marks;
    ARRAY(int) live_values, live_marks; /* the indices of those not taken back, in order */
    ARRAY(const Size *) sizes;          /* by Size.id; NULL for one that has no handle */

    const char *error_code;
    bool is_finished;
    Error breakdown; /* why a call bailed out, after which the builder is unusable */
    bool is_pruned;
    Bytes serialized; /* once it has been asked for */
};

/* ---- state.c ---- */

typedef enum { STAGE_ANY, STAGE_BUILDING, STAGE_FINISHED } Stage;
typedef Status BuilderWork(dtypec_builder *builder, void *context, Error *error);

/* Every public function does its work through this, under a guard. It refuses a builder that is
 * NULL, has run out of memory, or is at another stage. The work's `error` is never NULL. */
Status builder_enter(dtypec_builder *builder, Stage stage, BuilderWork *work, void *context,
                     Error *error);

/* Refuses the same builders as builder_enter, and does no work. */
Status builder_check(const dtypec_builder *builder, Stage stage, Error *error);

/* Makes the graph of a finished builder ready to be saved. Fails if the model has an error. */
Status builder_complete_graph(dtypec_builder *builder, Error *error);

/* A handle holds its kind, its builder's serial number and an index, so a wrong one is noticed. */
typedef enum { HANDLE_SIZE, HANDLE_SITE, HANDLE_VALUE, HANDLE_MARK } HandleKind;

uint64_t handle_new(const dtypec_builder *builder, HandleKind kind, int index);

/* Fails unless the handle is the builder's own, of this kind, and has an index below `count`. */
Status handle_index(const dtypec_builder *builder, HandleKind kind, uint64_t handle, int count,
                    int *index, Error *error);

/* ---- control.c ---- */

/* Fails if a branch or loop is open, and says which call it needs. */
Status check_brackets_closed(const dtypec_builder *builder, Error *error);

/* ---- sites.c ---- */

/* The handle 0 gives a site in an unknown file. */
Status site_look_up(const dtypec_builder *builder, dtypec_site handle, const SiteEntry **entry,
                    Error *error);

/* A new Site for one op, with its order and its scope. */
Status site_for_op(dtypec_builder *builder, dtypec_site handle, const Site **site, Error *error);

/* ---- sizes.c ---- */

Status size_look_up(dtypec_builder *builder, dtypec_size handle, const Size **size, Error *error);
dtypec_size size_handle(dtypec_builder *builder, const Size *size);

/* ---- values.c ---- */

Status value_look_up(const dtypec_builder *builder, dtypec_value handle, ValueEntry *entry,
                     Error *error);

/* The edge's type, with no value. */
dtypec_result result_type(dtypec_builder *builder, const Edge *edge);

/* Gives the entry a handle. */
dtypec_result result_new(dtypec_builder *builder, ValueEntry entry);

/* ---- marks.c ---- */

MarkEntry mark_here(const dtypec_builder *builder);

/* Takes back the ops, findings and values since then. */
void rewind_to(dtypec_builder *builder, const MarkEntry *mark);

/* ---- errors.c ---- */

/* The first error among the findings from this index on, or NULL. */
const Finding *first_error_since(const dtypec_builder *builder, int index);

/* Returns DTYPEC_BAD_MODEL with the finding's message, and remembers its code. */
Status fail_with_finding(dtypec_builder *builder, const Finding *finding, Error *error);

/* The same, with the finding's file and line before the message. */
Status fail_at_finding(dtypec_builder *builder, const Finding *finding, Error *error);

#endif
